import numpy as np
import pytest
import torch
from ase import Atoms
from ase.build import fcc111, molecule
from ase.data import covalent_radii
from torch.testing import assert_close

from kpm.integrations.ase import InverseDistances, PairSums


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


@pytest.mark.parametrize(("symbols", "message"), [("H", "no moving atom"), ("H2", "coincide")])
def test_structures_without_distances_are_refused(symbols, message):
    with pytest.raises(ValueError, match=message):
        InverseDistances(Atoms(symbols))
