"""The parts of KPMin's model, against ASE's own geometry and against finite differences."""

import numpy as np
import pytest
from ase.build import bulk, fcc111, molecule
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms
from ase.filters import FrechetCellFilter, UnitCellFilter

from kpm.integrations.ase.internals import Internals
from kpm.integrations.ase.kernel import Kernel
from kpm.integrations.ase.layout import Layout, atoms_of
from kpm.integrations.ase.potential import Potential
from kpm.integrations.ase.surface import Surface


def internals(subject):
    layout = Layout(subject, atoms_of(subject), [subject.get_positions().ravel()])
    return Internals(layout, np.zeros(layout.width), np.zeros(layout.width), 0)


def adsorbed():
    """Acetamide and acetonitrile over platinum: every family but a ligand's."""
    atoms = fcc111("Pt", (3, 3, 1), vacuum=6.0)
    for name, place in {"CH3CONH2": (1, 1, 10), "CH3CN": (5, 3, 11)}.items():
        (guest := molecule(name)).translate(place)
        atoms += guest
    atoms.rattle(0.02, seed=0)
    atoms.set_constraint(FixAtoms(range(6)))
    return atoms


def strained(wrap):
    subject = wrap(atoms := bulk("Si"))
    atoms.set_cell(atoms.cell @ np.array([[1.02, 0.03, 0], [0, 1, 0.01], [0, 0, 0.99]]), True)
    return subject


def slope(function, u, direction):
    return (function(u + 1e-5 * direction) - function(u - 1e-5 * direction)) / 2e-5


@pytest.mark.parametrize(
    "subject", [adsorbed(), *map(strained, (FrechetCellFilter, UnitCellFilter))]
)
def test_the_jacobian_is_that_of_finite_differences(subject):
    own = internals(subject)
    u, direction = np.random.default_rng(0).normal(0, 0.05, (2, own.layout.width))
    expected = slope(lambda u: own(u)[0], u, direction)
    assert own(u)[1] @ direction == pytest.approx(expected, abs=1e-8)


def test_angles_and_torsions_are_those_of_ase_also_across_a_cell():
    atoms = molecule("H2O2", cell=[12, 12, 12], pbc=True)
    angle, torsion = np.radians([atoms.get_angle(2, 0, 1), atoms.get_dihedral(2, 0, 1, 3)])
    atoms.wrap()
    z = (own := internals(atoms))(own.origin)[0]
    found = {entry.shape: value for entry, value in zip(own.entries, z, strict=False)}
    assert found["cosine"] == pytest.approx(np.cos(angle))
    turn = found["turn cosine"], abs(found["turn sine"])
    assert turn == pytest.approx((np.cos(torsion), abs(np.sin(torsion))), rel=0.02)


def test_a_cell_has_the_coordinates_of_its_repeats():
    counts = [
        np.unique(
            [each.family for each in internals(FrechetCellFilter(atoms)).entries],
            return_counts=True,
        )
        for atoms in (bulk("Si"), bulk("Si") * 2)
    ]
    assert {"bond", "angle", "torsion"} <= set(counts[0][0])
    assert (8 * counts[0][1] == counts[1][1]).all()


def test_fixed_atoms_count_among_a_metal_atoms_neighbours():
    slab, sums = fcc111("Cu", (3, 3, 3), vacuum=6.0), []
    for fixed in ([], range(26)):
        slab.set_constraint(FixAtoms(fixed))
        z = (own := internals(slab))(own.origin)[0]
        sums.append(Potential(own).centre(z).values(z)[-2:])
    assert sums[0] == pytest.approx(sums[1])


def test_a_cheap_models_gradient_is_that_of_its_energy():
    subject = FrechetCellFilter(bulk("Cu", cubic=True))
    layout = internals(subject).layout
    u, direction = np.random.default_rng(0).normal(0, 0.1, (2, layout.width))
    expected = slope(lambda u: layout.read(EMT(), u)[0], u, direction)
    assert layout.read(EMT(), u)[1] @ direction == pytest.approx(expected, rel=1e-5)


def test_the_surface_has_the_gradients_that_it_was_told_and_predicts_a_new_one():
    own, rng = internals(adsorbed()), np.random.default_rng(0)
    kernel, u = Kernel(own), rng.normal(0, 0.02, (4, own.layout.width))
    sites, told = [*map(kernel.site, u)], np.array([own.layout.read(EMT(), x)[1] for x in u])
    surface = Surface(kernel, Potential(own), sites[:3], told[:3], np.zeros(3), None)
    means = [site.transposed @ surface.pull(site.z) for site in sites]
    assert np.array(means[:3]) == pytest.approx(told[:3], abs=0.02)
    assert np.linalg.norm(means[3] - told[3]) < 0.5 * np.linalg.norm(told[2] - told[3])
    direction = rng.normal(size=len(u[0])) / 10
    expected = slope(lambda x: surface.energy(x, own(x)[0]), u[3], direction)
    assert means[3] @ direction == pytest.approx(expected, rel=1e-4)
    ends = np.array([1, -1]) / 2e-2
    variance = ends @ surface.covariance(u[3] + 1e-2 * np.array([direction, -direction])) @ ends
    assert direction @ surface.slope_covariance(sites[3]) @ direction == pytest.approx(
        variance, 0.02
    )
