"""The benchmark on atoms counts honestly, and stores its runs."""

import json

import pandas as pd
from ase.optimize import BFGS

from examples.benchmarks.atoms import compare, runs
from examples.benchmarks.atoms.structures import SETS, chain


def test_the_meter_counts_the_calls_that_ase_does():
    structure = SETS["tuning"]["Cu15 vacancy"]
    atoms = structure.start(0)
    atoms.calc = structure.calculator()
    (optimizer := BFGS(atoms, logfile=None)).run(fmax=runs.FMAX)
    assert runs.measure("metals", "BFGS", structure, 0)["calls"] == optimizer.nsteps + 1


def test_runs_are_stored_and_reported(tmp_path, monkeypatch):
    monkeypatch.setitem(SETS, "one", {"Cu13": SETS["tuning"]["Cu13"]})
    compare.play(tmp_path, "one", ["KPMin", "BFGSLineSearch"], ["metals"], 1)
    table = pd.DataFrame(json.loads(path.read_text()) for path in tmp_path.rglob("*.json"))
    calls = table.set_index("method").calls
    assert table.converged.all() and calls["KPMin"] < calls["BFGSLineSearch"]
    assert "Cu13" in compare.report("metals", table)


def test_a_chain_is_saturated():
    assert chain("COCCOCCOC").get_chemical_formula() == "C6H14O3"
