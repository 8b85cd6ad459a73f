"""The benchmark on atoms counts honestly."""

import pytest
from ase.build import molecule
from ase.optimize import BFGS

from examples.benchmarks.atoms import FMAX, METHODS, SETS, chain, play
from examples.benchmarks.molecules import PUBLISHED, published
from examples.benchmarks.structures import central_torsion


def test_the_meter_counts_the_calls_that_ase_does():
    structure = SETS["tuning"]["Cu15 vacancy"]
    atoms = structure.start(0)
    atoms.calc = structure.calculator()
    (optimizer := BFGS(atoms, logfile=None)).run(fmax=FMAX)
    assert play(METHODS["BFGS"], "metals/Cu15 vacancy", 0)["calls"] == optimizer.nsteps + 1


def test_a_chain_is_saturated():
    assert chain("COCCOCCOC").get_chemical_formula() == "C6H14O3"


def test_a_scan_turns_half_of_butane_about_its_middle_bond():
    torsion, side = central_torsion(butane := molecule("trans-butane"))
    assert butane.get_dihedral(*torsion) == pytest.approx(180) and side.sum() == 7


def test_the_published_sets_are_whole_and_keep_their_charges():
    pytest.importorskip("berny.benchmarks")
    sizes = [sum(name in each for each in PUBLISHED) for name in ("baker", "birkholz")]
    assert sizes == [30, 19] and all(len(published(each)) for each in PUBLISHED)
    assert published("birkholz-tuning/inosine_cation").info["charge"] == 1
