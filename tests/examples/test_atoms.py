"""The benchmark on atoms counts honestly."""

from ase.optimize import BFGS

from examples.benchmarks.atoms import FMAX, METHODS, SETS, chain, play


def test_the_meter_counts_the_calls_that_ase_does():
    structure = SETS["tuning"]["Cu15 vacancy"]
    atoms = structure.start(0)
    atoms.calc = structure.calculator()
    (optimizer := BFGS(atoms, logfile=None)).run(fmax=FMAX)
    assert play(METHODS["BFGS"], "metals/Cu15 vacancy", 0)["calls"] == optimizer.nsteps + 1


def test_a_chain_is_saturated():
    assert chain("COCCOCCOC").get_chemical_formula() == "C6H14O3"
