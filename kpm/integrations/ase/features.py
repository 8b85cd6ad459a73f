"""Features of a structure that do not change when it is moved or turned, for a `FeatureKernel`."""

from __future__ import annotations

import numpy as np
import torch
from ase import Atoms
from ase.data import covalent_radii
from ase.neighborlist import neighbor_list
from numpy.typing import ArrayLike
from torch import Tensor

REACH = 1.9
"""Pairs count up to this many bond lengths apart: three shells of a close-packed metal."""

LEAST_REACH = 5.0
"""And always up to this many Å, since a torsion shows only in atoms three bonds apart."""

METALLIC = 1.2
"""The covalent radius, in Å, above which atoms pack closely instead of forming directed bonds."""

BONDED = 1.3
"""Smaller atoms are bonded within this many bond lengths: short of where second neighbours lie."""

SOFT, STEEP = 1.0, 3.0
"""The powers of most pairs, whose far ones hold the angles, and of two close-packing atoms."""

POWERS = (2.0, 4.0, 6.0, 9.0)
"""The powers of `PairSums`, which between them fit a bond's attraction and its wall."""


class InverseDistances(torch.nn.Module):
    """(b / r)^p / p for each pair of atoms that starts nearby, periodic images included.

    r is their distance and b the sum of their covalent radii, so one lengthscale of about 1 serves
    metals and molecules. Make it anew if atoms move by more than about 1 Å.

    Args:
        atoms: The structure at the start.
        moving: The indices of the atoms whose x, y and z make up a point. By default, all.
        origin: With `scale`, the units of a point x: its coordinates in Å are origin + scale · x.
        scale: One number, or like `origin` one for each coordinate.

    Raises:
        ValueError: If two atoms coincide, or no moving atom has a neighbour.

    Examples:
        >>> from ase.build import molecule
        >>> from kpm.integrations.ase import InverseDistances
        >>> water = molecule("H2O")
        >>> InverseDistances(water)(torch.tensor(water.positions.ravel())).shape
        torch.Size([3])
    """

    ends: Tensor
    offset: Tensor
    steps: Tensor
    bond: Tensor
    power: Tensor
    kind: Tensor

    def __init__(
        self,
        atoms: Atoms,
        moving: ArrayLike | None = None,
        origin: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
    ) -> None:
        super().__init__()
        moving = np.arange(len(atoms))[slice(None) if moving is None else np.asarray(moving)]
        place = np.full(len(atoms), -1)
        place[moving] = np.arange(len(moving))
        radii = covalent_radii[atoms.numbers]
        every, shifts, distances = _neighbours(atoms, radii)
        changing = (every[:, 0] != every[:, 1]) & (place[every] >= 0).any(1)
        kept = changing & (every[:, 0] < every[:, 1])
        pairs, shifts, lengths = every[kept], shifts[kept], distances[kept]
        if not len(pairs):
            raise ValueError("no moving atom has a neighbour: use Cartesian coordinates instead")
        if len(same := pairs[lengths == 0]):
            raise ValueError(f"atoms {same[0, 0]} and {same[0, 1]} coincide: move one")
        bonded = (radii[pairs].max(1) <= METALLIC) & (lengths < BONDED * radii[pairs].sum(1))
        base, steps = atoms.positions.copy(), np.zeros((len(atoms), 3))
        base[moving], steps[moving] = (
            np.broadcast_to(each, 3 * len(moving)).reshape(-1, 3) for each in (origin, scale)
        )
        kinds = np.column_stack([np.sort(atoms.numbers[pairs], axis=1), bonded])
        buffers = {
            "ends": (3 * place[pairs].clip(0)[..., None] + np.arange(3)).reshape(-1, 6),
            "steps": (steps[pairs] * [[-1], [1]]).reshape(-1, 6),
            "offset": base[pairs[:, 1]] - base[pairs[:, 0]] + shifts,
            "bond": radii[pairs].sum(1),
            "power": np.where(radii[pairs].min(1) > METALLIC, STEEP, SOFT),
            "kind": np.unique(kinds, axis=0, return_inverse=True)[1].ravel(),
        }
        for name, array in buffers.items():
            self.register_buffer(name, torch.from_numpy(array))
        self.width = 3 * len(moving)

    def forward(self, x: Tensor) -> Tensor:
        """The `... x m` features of `... x d` points."""
        return (self.bond / self.separations(x)[1]) ** self.power / self.power

    def jacobian(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The six coordinates that each feature depends on, and its derivatives along them."""
        slopes, distances = self.log_slopes(x)
        return self.ends, slopes * -((self.bond / distances) ** self.power)[..., None]

    def separations(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The vector from each pair's first atom to its second, and its length."""
        if x.shape[-1] != self.width:
            raise ValueError(f"a point needs {self.width} coordinates, not {x.shape[-1]}")
        moves = x.index_select(-1, self.ends.flatten()).unflatten(-1, (-1, 6)) * self.steps
        vectors = self.offset + moves[..., :3] + moves[..., 3:]
        return vectors, torch.linalg.vector_norm(vectors, dim=-1)

    def log_slopes(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The derivatives of log r along `ends`, and r."""
        vectors, distances = self.separations(x)
        vectors = vectors / distances.square()[..., None]
        return torch.cat([vectors, vectors], -1) * self.steps, distances


class PairSums(torch.nn.Module):
    """For each pair of elements and a few powers p, the sum of (b / r)^p / p over their pairs.

    Under a `LinearKernel` they are a pair potential with unknown coefficients. All like bonds
    share it, so the first forces already teach their stiffness. Covalent bonds are summed apart
    from the other pairs of their elements.

    Args:
        pairs: The pairs to sum over.

    Examples:
        >>> from ase.build import molecule
        >>> from kpm.integrations.ase import InverseDistances, PairSums
        >>> water = molecule("H2O")
        >>> PairSums(InverseDistances(water))(torch.tensor(water.positions.ravel())).shape
        torch.Size([8])
    """

    def __init__(self, pairs: InverseDistances) -> None:
        super().__init__()
        self.pairs, self.kinds = pairs, int(pairs.kind.max()) + 1

    def forward(self, x: Tensor) -> Tensor:
        """The `... x m` features of `... x d` points."""
        closeness = self.pairs.bond / self.pairs.separations(x)[1]
        terms = torch.stack([closeness**power / power for power in POWERS], -2)
        sums = terms.new_zeros(*terms.shape[:-1], self.kinds)
        return sums.index_add(-1, self.pairs.kind, terms).flatten(-2)

    def jacobian(self, x: Tensor) -> Tensor:
        """`n x m x d`, at `n x d` points."""
        pairs, (slopes, distances) = self.pairs, self.pairs.log_slopes(x)
        cells = (pairs.kind[:, None] * pairs.width + pairs.ends).flatten()
        zeros, closeness = x.new_zeros(len(x), self.kinds * pairs.width), pairs.bond / distances
        rows = [
            zeros.index_add(1, cells, (slopes * -(closeness**power)[..., None]).flatten(1))
            for power in POWERS
        ]
        return torch.cat(rows, 1).unflatten(1, (-1, pairs.width))


def _neighbours(atoms: Atoms, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `m x 2` nearby atoms in both orders, the shift to the second's image, and how far."""
    reach = np.maximum(REACH * radii, LEAST_REACH / 2)
    first, second, cells, distances = neighbor_list("ijSd", atoms, reach)
    return np.column_stack([first, second]), cells @ atoms.cell.array, distances
