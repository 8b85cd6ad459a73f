"""KPMin against BFGS, and against what ASE asks of its own optimisers."""

import numpy as np
import pytest
from ase import Atoms
from ase.build import add_adsorbate, bulk, fcc100
from ase.calculators.calculator import CalculationFailed, Calculator
from ase.calculators.emt import EMT
from ase.calculators.qmmm import ForceConstantCalculator
from ase.constraints import FixAtoms, FixBondLength
from ase.filters import FrechetCellFilter
from ase.io import read
from ase.optimize import BFGS, RestartError

from kpm.integrations.ase import KPMin


class Forces(Calculator):
    """EMT's forces alone, with noise. It notes each geometry, and raises at some calls."""

    implemented_properties = ("forces",)

    def __init__(self, noise=0.0, errors=None):
        super().__init__()
        self.noise, self.errors, self.seen = noise, errors or {}, []
        self.rng, self.emt = np.random.default_rng(0), EMT()

    def calculate(self, atoms, properties, changes):
        super().calculate(atoms, properties, changes)
        self.seen.append(atoms.positions.copy())
        if len(self.seen) in self.errors:
            raise self.errors[len(self.seen)]
        self.results = {"forces": self.rng.normal(self.emt.get_forces(atoms), self.noise)}


def gold(calculator=None):
    atoms = bulk("Au") * (2, 2, 2)
    atoms.rattle(0.1, seed=7)
    atoms.calc = calculator or EMT()
    return atoms


def excess(atoms, wrap=lambda atoms: atoms):
    """The energy that BFGS can still gain."""
    atoms = atoms.copy()
    atoms.calc = EMT()
    energy = atoms.get_potential_energy()
    BFGS(wrap(atoms), logfile=None).run(fmax=1e-3)
    return energy - atoms.get_potential_energy()


def test_it_converges_and_logs_observes_and_records_each_step(tmp_path):
    atoms, steps, log, path = gold(), [], tmp_path / "log", tmp_path / "run.traj"
    with KPMin(atoms, logfile=log, trajectory=path) as optimizer:
        optimizer.attach(lambda: steps.append(optimizer.nsteps))
        assert list(optimizer.irun(fmax=0, steps=2)) == [False] * 3
        assert optimizer.run(fmax=1e-6) and optimizer.converged()
    assert np.abs(atoms.get_forces()).max() < 1e-6
    assert steps == list(range(len(read(path, ":")))) and len(steps) < 25
    assert len(log.read_text().splitlines()) == len(steps) + 1


def test_constraints_hold_and_no_step_passes_maxstep():
    slab = fcc100("Cu", (2, 2, 2), vacuum=6)
    add_adsorbate(slab, "Ag", 2.2, "hollow")
    slab.rattle(0.1, seed=0)
    slab.set_constraint([FixAtoms(range(4)), FixBondLength(4, 8)])
    slab.calc, start = Forces(), slab.copy()
    assert KPMin(slab, logfile=None, maxstep=0.05).run(fmax=0.01, steps=30)
    assert np.array_equal(slab.positions[:4], start.positions[:4]) and excess(slab) < 1e-3
    assert slab.get_distance(4, 8, mic=True) == pytest.approx(start.get_distance(4, 8, mic=True))
    assert np.linalg.norm(np.diff(slab.calc.seen, axis=0), axis=2).max() < 0.06


def test_forces_that_distances_do_not_explain_are_relaxed_too():
    wells = Atoms("N2", [(0, 0, 0), (0, 0, 1.1)])
    atoms = Atoms("N2", wells.positions + np.array([0.2, 0.1, 0.1]))
    atoms.calc = ForceConstantCalculator(10 * np.eye(6), wells, np.zeros((2, 3)))
    assert KPMin(atoms, logfile=None).run(fmax=0.01, steps=20)
    assert atoms.positions == pytest.approx(wells.positions, abs=1e-3)


def test_a_cell_relaxes():
    atoms = bulk("Cu", a=3.75, cubic=True)
    atoms.rattle(0.05, seed=0)
    atoms.calc = EMT()
    assert KPMin(FrechetCellFilter(atoms), logfile=None).run(fmax=0.01, steps=30)
    assert excess(atoms, FrechetCellFilter) < 1e-4


def test_a_killed_run_goes_on_as_if_nothing_had_happened(tmp_path):
    whole, killed, resumed = gold(Forces()), gold(Forces(errors={3: SystemExit})), gold(Forces())
    KPMin(whole, logfile=None).run(fmax=0.001)
    with pytest.raises(SystemExit):
        KPMin(killed, logfile=None, restart=tmp_path / "run.json").run(fmax=0.001)
    assert KPMin(resumed, logfile=None, restart=tmp_path / "run.json").run(fmax=0.001)
    np.testing.assert_allclose(killed.calc.seen[:2] + resumed.calc.seen, whole.calc.seen)
    with pytest.raises(RestartError, match="other atoms"):
        KPMin(bulk("Cu"), restart=tmp_path / "run.json")


def test_it_steps_back_from_a_failure_but_not_for_ever():
    atoms = gold(Forces(errors={2: CalculationFailed, 3: CalculationFailed}))
    assert KPMin(atoms, logfile=None).run(fmax=0.01, steps=15)
    lengths = np.linalg.norm(np.array(atoms.calc.seen[1:4]) - atoms.calc.seen[0], axis=(1, 2))
    assert (np.diff(lengths) < 0).all()
    atoms = gold(Forces(errors=dict.fromkeys(range(2, 99), CalculationFailed)))
    with pytest.raises(RuntimeError, match="in a row"):
        KPMin(atoms, logfile=None).run()
    assert np.array_equal(atoms.positions, gold().positions)


def test_noise_is_averaged_and_the_regret_is_about_right():
    optimizer = KPMin(atoms := gold(Forces(noise=0.05)), noise=0.05, logfile=None)
    assert optimizer.run(fmax=0.02, steps=20)
    assert optimizer.regret / 4 < excess(atoms) < min(4 * optimizer.regret, 0.003)


def test_atoms_that_another_has_moved_are_relaxed_from_there():
    optimizer = KPMin(atoms := gold(), logfile=None)
    optimizer.run(fmax=0.05)
    atoms.set_cell(atoms.cell * 1.02, scale_atoms=True)
    atoms.rattle(0.05, seed=1)
    assert optimizer.run(fmax=0.01, steps=8)


def test_a_lone_atom_is_relaxed_already_and_bad_input_is_named():
    assert KPMin(Atoms("Cu", calculator=EMT()), logfile=None).run()
    with pytest.raises(ValueError, match="must be positive"):
        KPMin(gold(), noise=-1)
