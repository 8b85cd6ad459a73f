"""KPMin against BFGS, and against what ASE asks of its own optimisers."""

import json
from inspect import signature

import numpy as np
import pytest
from ase import Atoms
from ase.build import add_adsorbate, bulk, fcc100, molecule
from ase.calculators.calculator import CalculationFailed, Calculator
from ase.calculators.emt import EMT
from ase.calculators.lj import LennardJones
from ase.calculators.mixing import LinearCombinationCalculator, SumCalculator
from ase.calculators.qmmm import ForceConstantCalculator
from ase.cluster import Icosahedron
from ase.constraints import FixAtoms, FixBondLength, FixCom, FixedPlane, FixInternals, Hookean
from ase.filters import Filter, FrechetCellFilter, StrainFilter, UnitCellFilter
from ase.io import read
from ase.mep import NEB
from ase.optimize import BFGS, RestartError
from ase.optimize.basin import BasinHopping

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


def test_constraints_hold_and_no_step_exceeds_maxstep():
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
    np.testing.assert_allclose(killed.calc.seen[:1] + resumed.calc.seen, whole.calc.seen)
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


def largest_force(subject):
    return np.linalg.norm(subject.get_forces(), axis=1).max()


@pytest.mark.parametrize("change", ["calculator", "constraints", "cell", "pressure"])
def test_a_restart_converges_only_on_the_forces_of_the_present_set_up(change, tmp_path, recwarn):
    def subject(changed):
        atoms = bulk("Cu", cubic=True)
        atoms.rattle(0.1, seed=0)
        atoms.calc = EMT()
        if change == "pressure":
            return FrechetCellFilter(atoms, scalar_pressure=0.05 if changed else 0)
        if change == "constraints":
            atoms.constraints = [] if changed else [FixAtoms([0, 1])]
        elif changed and change == "cell":
            atoms.set_cell(atoms.cell * 1.1)
        elif changed:
            atoms.calc = ForceConstantCalculator(np.eye(12), atoms.copy(), np.zeros((4, 3)))
        return atoms

    assert KPMin(subject(False), tmp_path / "run.json", None).run(fmax=0.02, steps=30)
    optimizer = KPMin(changed := subject(True), tmp_path / "run.json", None)
    assert optimizer.run(fmax=0.02, steps=30) and optimizer.nsteps > 0
    assert largest_force(changed) < 0.02


def test_noisy_forces_of_another_calculator_do_not_count():
    optimizer = KPMin(atoms := gold(Forces(noise=0.02)), noise=0.02, logfile=None)
    assert optimizer.run(fmax=0.02, steps=20)
    atoms.calc = ForceConstantCalculator(np.eye(24), atoms.copy(), np.full((8, 3), 0.05))
    assert not optimizer.run(fmax=0.02, steps=0)


@pytest.mark.parametrize(("noise", "options"), [(0.05, {}), (None, {"loginterval": 5})])
def test_a_trajectory_ends_with_the_result_and_survives_a_rerun(noise, options, tmp_path):
    path, frames = tmp_path / "run.traj", []
    for _ in range(2):
        atoms = gold(Forces(noise or 0))
        KPMin(atoms, tmp_path / "run.json", None, path, noise=noise, **options).run(1e-4, steps=2)
        earlier, frames = len(frames), read(path, ":")
        assert len(frames) > earlier and np.array_equal(frames[-1].positions, atoms.positions)
    for frame in frames:
        true = EMT().get_forces(frame)
        assert frame.get_forces() == pytest.approx(true, abs=5 * (noise or 1e-9))


def test_an_unconverged_run_ends_its_trajectory_at_its_lowest_structure(tmp_path):
    atoms = Atoms("Ar2", [(0, 0, 0), (0, 0, 1.1235)], calculator=LennardJones())
    start = atoms.get_potential_energy()
    assert not KPMin(atoms, None, None, tmp_path / "run.traj", maxstep=2).run(1e-9, steps=1)
    last = read(tmp_path / "run.traj")
    assert np.array_equal(last.positions, atoms.positions) and last.get_potential_energy() <= start


def test_wrapped_atoms_go_on_with_their_history(tmp_path):
    whole, first, wrapped = gold(Forces()), gold(), gold(Forces())
    KPMin(whole, logfile=None).run(fmax=0.001)
    KPMin(first, tmp_path / "run.json", None).run(fmax=0.001, steps=2)
    wrapped.positions = first.get_positions(wrap=True)
    assert np.abs(wrapped.positions - first.positions).max() > 1
    assert KPMin(wrapped, tmp_path / "run.json", None).run(fmax=0.001)
    stored = json.loads((tmp_path / "run.json").read_text())["readings"]
    assert len(stored) == 2 + len(wrapped.calc.seen) <= len(whole.calc.seen) + 1


@pytest.mark.parametrize("same_process", [False, True])
def test_a_full_disk_marks_no_geometry_as_bad(same_process, tmp_path):
    KPMin(whole := gold(Forces()), logfile=None).run(fmax=0.001)
    atoms = gold(Forces(errors=dict.fromkeys(range(3, 99), OSError(28, "No space left"))))
    with pytest.raises(RuntimeError, match="in a row"):
        (optimizer := KPMin(atoms, tmp_path / "run.json", None)).run(fmax=0.001)
    atoms.calc = Forces()
    assert (optimizer if same_process else KPMin(atoms, tmp_path / "run.json", None)).run(0.001)
    np.testing.assert_allclose(atoms.calc.seen, whole.calc.seen[1:])


def test_basin_hopping_takes_as_few_calls_as_a_direct_run():
    KPMin(direct := gold(), logfile=None).run(fmax=0.01)
    quiet = dict.fromkeys(["logfile", "trajectory", "optimizer_logfile", "local_minima_trajectory"])
    BasinHopping(hopping := gold(), optimizer=KPMin, fmax=0.01, **quiet)
    assert hopping.positions == pytest.approx(direct.positions, abs=1e-9)


def test_arguments_come_in_the_order_of_bfgs_and_too_many_atoms_are_named():
    assert [*signature(KPMin).parameters][:6] == [*signature(BFGS).parameters][:6]
    with pytest.raises(ValueError, match="noise="):
        KPMin(gold(), 0.05)
    with pytest.raises(ValueError, match="666 atoms, not 720"):
        KPMin(many := bulk("Cu") * (8, 9, 10))
    many.set_constraint(FixAtoms(range(700)))
    assert KPMin(many).nsteps == 0


def cluster(calculator=None):
    atoms = Icosahedron("Cu", 2)
    atoms.symbols[:4] = "Au"
    atoms.rattle(0.1, seed=0)
    atoms.calc = calculator or Forces()
    return atoms


def calls(atoms, fmax=0.01, **options):
    optimizer = KPMin(atoms, logfile=None, **options)
    assert optimizer.run(fmax, steps=40)
    return optimizer.nsteps + 1


@pytest.mark.parametrize(
    "constraint",
    [
        FixCom,
        lambda: FixBondLength(1, 2),
        lambda: FixedPlane([1, 2], (1, 1, 0)),
        lambda: FixInternals(angles_deg=[[None, [1, 0, 2]]]),
        lambda: Hookean(1, 2, k=5, rt=3.0),
    ],
)
def test_a_constraint_costs_few_calls_and_ends_where_bfgs_does(constraint):
    ours, theirs = cluster(EMT()), cluster(EMT())
    ours.constraints, theirs.constraints = [constraint()], [constraint()]
    assert calls(ours) <= calls(cluster()) + 5
    BFGS(theirs, logfile=None).run(fmax=0.003)
    assert ours.get_potential_energy() == pytest.approx(theirs.get_potential_energy(), abs=2e-3)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda atoms: FrechetCellFilter(atoms, scalar_pressure=0.05),
        lambda atoms: FrechetCellFilter(atoms, constant_volume=True),
        lambda atoms: FrechetCellFilter(atoms, mask=[1, 0, 1, 0, 1, 0]),
        lambda atoms: UnitCellFilter(atoms, hydrostatic_strain=True),
        lambda atoms: Filter(atoms, [1, 2, 5]),
        StrainFilter,
    ],
)
def test_a_filter_takes_few_calls_and_ends_where_bfgs_does(wrap):
    ours, theirs = gold(), gold()
    for atoms in (ours, theirs):
        atoms.set_cell(atoms.cell * [1.03, 1, 0.98], scale_atoms=True)
    assert calls(wrap(ours)) <= 8
    BFGS(wrap(theirs), logfile=None).run(fmax=0.003)
    assert ours.get_volume() == pytest.approx(theirs.get_volume(), rel=2e-3)
    assert ours.get_potential_energy() == pytest.approx(theirs.get_potential_energy(), abs=0.01)


def test_a_calculators_rounding_is_not_taken_for_a_field():
    start = (atoms := cluster(Forces(noise=1e-3))).get_center_of_mass()
    assert calls(atoms) <= calls(cluster()) + 1
    KPMin(atoms, logfile=None).run(fmax=0.004, steps=10)
    assert atoms.get_center_of_mass() == pytest.approx(start, abs=0.1)


def test_a_field_is_one_more_term():
    atoms = cluster()
    wells = ForceConstantCalculator(
        np.diag(np.linspace(0, 2, 39)), atoms.copy(), np.ones((13, 3)) / 9
    )
    atoms.calc = SumCalculator([EMT(), wells])
    other = atoms.copy()
    other.calc = SumCalculator([EMT(), wells])
    (bfgs := BFGS(other, logfile=None)).run(fmax=0.01)
    assert calls(atoms) < 0.6 * bfgs.nsteps and largest_force(atoms) < 0.01


@pytest.mark.parametrize("held", ["bond", "atoms"])
def test_a_scan_builds_on_its_earlier_points(held):
    def scan(anew):
        optimizer = KPMin(atoms := cluster(), logfile=None)
        for length in np.linspace(2.5, 2.8, 4):
            atoms.constraints = []
            atoms.set_distance(0, 5, length)
            atoms.constraints = FixBondLength(0, 5) if held == "bond" else FixAtoms([0, 5])
            assert (KPMin(atoms, logfile=None) if anew else optimizer).run(0.002, steps=20)
            assert atoms.get_distance(0, 5) == pytest.approx(length)
        return len(atoms.calc.seen)

    assert scan(anew=False) < scan(anew=True)


def test_a_constraint_that_is_set_to_a_new_value_is_met_before_the_run_converges():
    optimizer = KPMin(atoms := cluster(), logfile=None)
    optimizer.run(fmax=0.01)
    atoms.constraints = FixInternals(bonds=[[2.8, [0, 5]]])
    assert optimizer.run(fmax=0.01, steps=8) and atoms.get_distance(0, 5) == pytest.approx(2.8)


def test_moved_atoms_under_another_calculator_start_anew():
    optimizer = KPMin(atoms := cluster(), logfile=None)
    optimizer.run(fmax=0.01)
    atoms.rattle(0.03, seed=1)
    fresh = atoms.copy()
    atoms.calc, fresh.calc = (LennardJones(sigma=2.3, epsilon=0.3) for _ in range(2))
    assert optimizer.run(fmax=0.01, steps=20) and calls(fresh)
    assert atoms.positions == pytest.approx(fresh.positions, abs=1e-6)


def test_a_band_finds_the_barrier_of_bfgs_in_fewer_calls():
    start = fcc100("Al", (2, 2, 2), vacuum=5.0)
    add_adsorbate(start, "Au", 1.7, "hollow")
    start.set_constraint(FixAtoms(range(4)))
    start.calc, found = EMT(), []
    KPMin(start, logfile=None).run(fmax=0.01)
    for optimizer in (KPMin, BFGS):
        images = [start.copy() for _ in range(5)]
        images[-1].positions[-1, 0] += start.cell[0, 0] / 2
        for image in images:
            image.calc = EMT()
        (neb := NEB(images, method="improvedtangent")).interpolate()
        running = optimizer(neb, logfile=None)
        assert running.run(fmax=0.05, steps=50)
        found.append((running.nsteps, images[2].get_potential_energy()))
    assert found[0][0] <= 0.6 * found[1][0] and found[0][1] == pytest.approx(found[1][1], abs=5e-3)
    with pytest.raises(ValueError, match="band"):
        KPMin(neb, prior=EMT())


def methanol():
    """Under EMT, which is far from what the springs expect of a molecule."""
    atoms = molecule("CH3OH", calculator=Forces())
    atoms.rattle(0.03, seed=0)
    return atoms


@pytest.mark.parametrize("scale", [1.0, 0.6, 2.0])
def test_a_prior_saves_calls_whatever_its_scale(scale):
    prior = LinearCombinationCalculator([EMT()], [scale])
    assert calls(atoms := methanol(), prior=prior) <= 6
    assert largest_force(atoms) < 0.01
    assert not KPMin(methanol(), logfile=None).run(fmax=0.01, steps=12)


def test_a_prior_knows_the_cell():
    atoms = gold()
    atoms.set_cell(atoms.cell * 1.04, scale_atoms=True)
    assert calls(FrechetCellFilter(atoms), prior=EMT()) <= 3


class Failing(EMT):
    def __init__(self, works):
        super().__init__()
        self.works, self.calls = works, 0

    def calculate(self, *arguments):
        self.calls += 1
        if not self.works(self.calls):
            raise CalculationFailed
        super().calculate(*arguments)


@pytest.mark.parametrize(
    "prior",
    [
        lambda: LinearCombinationCalculator([EMT()], [-1]),
        lambda: LennardJones(sigma=3.0),
        lambda: LennardJones(sigma=2.0, epsilon=0.5),
        lambda: Failing(lambda call: False),
        lambda: Failing(lambda call: call < 4),
        lambda: Failing(lambda call: call % 3),
    ],
)
def test_a_wrong_or_failing_prior_costs_few_calls(prior):
    assert calls(atoms := cluster(), prior=prior()) <= calls(cluster()) + 4
    assert excess(atoms) < 1e-3


def test_a_prior_that_is_no_other_calculator_is_refused():
    with pytest.raises(ValueError, match="ASE calculator"):
        KPMin(gold(), prior="xtb")
    with pytest.raises(ValueError, match="own calculator"):
        KPMin(atoms := gold(), prior=atoms.calc)


@pytest.mark.parametrize("symbols", ["CO2", "N2", "C2H2"])
def test_a_straight_molecule_relaxes(symbols):
    atoms = molecule(symbols, calculator=EMT())
    atoms.rattle(0.02, seed=0)
    assert calls(atoms) < 25 and largest_force(atoms) < 0.01


def test_atoms_in_reduced_units_relax():
    atoms = Icosahedron("Ar", 2, latticeconstant=1.55)
    atoms.rattle(0.03, seed=0)
    atoms.calc = LennardJones(rc=10)
    assert calls(atoms) < 15 and atoms.get_potential_energy() == pytest.approx(-44.3268, abs=1e-3)


def test_atoms_that_are_all_fixed_or_have_no_neighbour_stay_relaxed():
    (atoms := gold()).set_constraint(FixAtoms(range(8)))
    assert (optimizer := KPMin(atoms, logfile=None)).run() and optimizer.regret == 0
    lone = Atoms("Cu", [(0.3, 0, 0)])
    lone.calc = ForceConstantCalculator(np.eye(3), Atoms("Cu"), np.zeros((1, 3)))
    assert calls(lone) < 6
