import numpy as np
import pytest
import torch
from ase import Atoms
from ase.build import fcc111, molecule
from ase.data import covalent_radii
from torch.testing import assert_close

from kpm.integrations.ase import InverseDistances, PairSums, prior
from kpm.integrations.ase.chemistry import Angles, Embedding, ForceField, Shape


def flat(atoms):
    return torch.tensor(atoms.positions.ravel())


def test_a_molecules_features_are_its_inverse_distances_however_it_is_turned():
    atoms = molecule("CH3OH")
    features, (i, j) = InverseDistances(atoms), np.triu_indices(len(atoms), 1)
    radii = covalent_radii[atoms.numbers]
    expected = np.sort((radii[i] + radii[j]) / atoms.get_all_distances()[i, j])
    atoms.rotate(40, (1, 2, 3))
    assert features(flat(atoms) + 1).sort().values.numpy() == pytest.approx(expected)


def test_images_count_as_in_a_repeated_cell():
    slab = fcc111("Cu", (1, 1, 3), vacuum=6.0)
    slab.rattle(0.05)
    slopes = []
    for atoms in (slab, slab.repeat((2, 2, 1))):
        x = flat(atoms).requires_grad_()
        slopes.append(torch.autograd.grad(InverseDistances(atoms)(x).sum(), x)[0][:9])
    assert_close(*slopes)


def test_jacobians_are_autograds_with_fixed_atoms_and_other_units():
    slab = fcc111("Pt", (2, 1, 2), vacuum=6.0)
    slab.symbols[3] = "O"
    whole, x = InverseDistances(slab), torch.linspace(-1, 1, 6).double()
    pairs = InverseDistances(slab, [2, 3], origin=slab.positions[2:].ravel(), scale=0.1)
    slab.positions[2:] += 0.1 * x.view(2, 3).numpy()
    assert torch.isclose(pairs(x)[:, None], whole(flat(slab))).any(1).all()
    columns, entries = pairs.jacobian(x[None])
    dense = x.new_zeros(len(columns), 6).scatter_add(1, columns, entries[0])
    assert_close(dense, torch.autograd.functional.jacobian(pairs, x))
    sums = PairSums(pairs)
    assert_close(sums.jacobian(x[None])[0], torch.autograd.functional.jacobian(sums, x))


def test_angles_are_those_between_bonds_also_across_a_cell():
    water = molecule("H2O", cell=[9, 9, 9], pbc=True)
    expected = np.cos(np.radians(water.get_angle(1, 0, 2)))
    for atoms in (water, water[[1, 0, 2]]):
        atoms.wrap()
        assert Angles(InverseDistances(atoms))(flat(atoms)).tolist() == pytest.approx([expected])


def test_the_jacobians_of_a_molecule_on_a_metal_are_autograds():
    atoms = fcc111("Pt", (2, 2, 1), vacuum=6.0) + molecule("CH3OH")
    atoms.positions[4:, 2] += 9
    atoms.rattle(0.05)
    moving = [2, 3, 4, 6, 7, 8, 9]
    pairs = InverseDistances(atoms, moving, atoms.positions[moving].ravel(), scale=0.1)
    shape, field, x = Shape(Angles(pairs)), ForceField(Angles(pairs)), flat(atoms)[:21].sin()
    assert len(field.parts) == 3
    columns, entries = shape.jacobian(x[None])
    dense = x.new_zeros(len(columns), 21).scatter_add(1, columns, entries[0])
    assert_close(dense, torch.autograd.functional.jacobian(shape, x))
    assert_close(field.jacobian(x[None])[0], torch.autograd.functional.jacobian(field, x))


def test_fixed_atoms_and_images_count_among_an_atoms_neighbours():
    slab = fcc111("Cu", (1, 1, 3), vacuum=6.0)
    top, large = InverseDistances(slab, [2]), slab.repeat((4, 4, 1))
    whole = Embedding(InverseDistances(large))(flat(large))
    assert_close(16 * Embedding(top)(flat(slab)[6:]), whole)


def test_the_force_field_is_trusted_only_if_it_explains_the_forces():
    atoms, rng = fcc111("Cu", (2, 2, 1), vacuum=6.0), np.random.default_rng(0)
    pairs, x = InverseDistances(atoms), rng.normal(atoms.positions.ravel(), 0.1, (6, 12))
    amplitudes = []
    for stiffness in (1.0, torch.tensor(rng.uniform(0, 2, len(pairs.bond)))):
        at = torch.tensor(x, requires_grad=True)
        slopes = torch.autograd.grad((stiffness * pairs(at) ** 2).sum(), at)[0].numpy()
        kernel = prior.likeliest_kernel(pairs, x, rng.normal(slopes, 0.01), np.full(6, 0.01))
        amplitudes.append(kernel.kernels[0].base_kernel.outputscale.item())
    assert 100 * amplitudes[0] < amplitudes[1]


@pytest.mark.parametrize(("symbols", "message"), [("H", "no moving atom"), ("H2", "coincide")])
def test_structures_without_distances_are_refused(symbols, message):
    with pytest.raises(ValueError, match=message):
        InverseDistances(Atoms(symbols))
