"""What chemistry adds to distances: the angles between bonds, and the crowding of metal atoms."""

from __future__ import annotations

from collections import defaultdict
from itertools import combinations

import torch
from torch import Tensor
from torch.nn.functional import pad

from kpm.integrations.ase.features import STEEP, InverseDistances, PairSums

BENDING = 0.2
"""The weight of an angle's cosine beside an inverse distance, as bending is softer than a bond."""

BENDING_SUMS = 0.3
"""The same among sums, where it is the root of a ratio of variances."""

CROWDING = (4.0, 8.0)
"""The powers of b / r in an atom's density of neighbours: a long range and a short one."""


class Angles(torch.nn.Module):
    """The cosine of each angle between two covalent bonds of one atom."""

    legs: Tensor
    sign: Tensor
    ends: Tensor

    def __init__(self, pairs: InverseDistances) -> None:
        super().__init__()
        self.pairs, bonds = pairs, defaultdict(list)
        for pair in pairs.bonded.nonzero()[:, 0].tolist():
            for atom, sign in zip(pairs.atoms[pair].tolist(), (1, -1), strict=True):
                bonds[atom].append((pair, sign))
        angles = [each for own in bonds.values() for each in combinations(own, 2)]
        legs, signs = torch.tensor(angles, dtype=torch.long).view(-1, 2, 2).unbind(-1)
        self.register_buffer("legs", legs)
        self.register_buffer("sign", signs.prod(-1))
        self.register_buffer("ends", pairs.ends[legs].flatten(1))

    def forward(self, x: Tensor) -> Tensor:
        return self.sign * self._legs(x)[0].prod(-2).sum(-1)

    def jacobian(self, x: Tensor) -> tuple[Tensor, Tensor]:
        units, lengths = self._legs(x)
        turn = units.flip(-2) - units * units.prod(-2, keepdim=True).sum(-1, keepdim=True)
        turn = turn * self.sign[:, None, None] / lengths
        return self.ends, (torch.cat([turn, turn], -1) * self.pairs.steps[self.legs]).flatten(-2)

    def _legs(self, x: Tensor) -> tuple[Tensor, Tensor]:
        vectors, distances = self.pairs.separations(x)
        lengths = distances[..., self.legs, None]
        return vectors[..., self.legs, :] / lengths, lengths


class Shape(torch.nn.Module):
    """Inverse distances, then cosines. Distances alone hardly tell bending from stretching."""

    def __init__(self, angles: Angles) -> None:
        super().__init__()
        self.angles = angles

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.angles.pairs(x), BENDING * self.angles(x)], -1)

    def jacobian(self, x: Tensor) -> tuple[Tensor, Tensor]:
        (ends, slopes), (corners, turns) = self.angles.pairs.jacobian(x), self.angles.jacobian(x)
        padded = pad(slopes, (0, ends.shape[1]))
        return torch.cat([ends.repeat(1, 2), corners]), torch.cat([padded, BENDING * turns], -2)


class Bending(torch.nn.Module):
    """The sums of the cosines and of half their squares: a spring with an unknown rest angle."""

    def __init__(self, angles: Angles) -> None:
        super().__init__()
        self.angles = angles

    def forward(self, x: Tensor) -> Tensor:
        cosines = self.angles(x)
        return BENDING_SUMS * torch.stack([cosines, cosines.square() / 2], -2).sum(-1)

    def jacobian(self, x: Tensor) -> Tensor:
        ends, slopes = self.angles.jacobian(x)
        both = torch.stack([slopes, slopes * self.angles(x)[..., None]], 1).flatten(2)
        zeros = x.new_zeros(len(x), 2, x.shape[-1])
        return zeros.index_add(2, ends.flatten(), both, alpha=BENDING_SUMS)


class Embedding(torch.nn.Module):
    """For each element, the sum over its atoms of the root of their density of neighbours.

    That is how a metal's bonds weaken as they grow in number, in the tight-binding approximation.
    """

    powers: Tensor
    rigid: Tensor

    def __init__(self, pairs: InverseDistances) -> None:
        super().__init__()
        self.pairs, self.elements = pairs, int(pairs.element.max()) + 1
        self.register_buffer("powers", pairs.bond.new_tensor(CROWDING)[:, None])
        # An atom without neighbours has no slope, and its root must not make that NaN.
        least = pairs.bond.new_full((len(CROWDING), len(pairs.element)), 1e-12)
        rigid = least.index_add(1, pairs.rigid_atoms, pairs.rigid_closeness**self.powers)
        self.register_buffer("rigid", rigid)

    def forward(self, x: Tensor) -> Tensor:
        terms = 2 / self.powers * self._densities(self.pairs.separations(x)[1])[1].sqrt()
        sums = terms.new_zeros(*terms.shape[:-1], self.elements)
        return sums.index_add(-1, self.pairs.element, terms).flatten(-2)

    def jacobian(self, x: Tensor) -> Tensor:
        pairs, (slopes, distances) = self.pairs, self.pairs.log_slopes(x)
        shares, densities = self._densities(distances)
        rows = x.new_zeros(len(x), len(CROWDING), self.elements * pairs.width)
        for atom in pairs.atoms.T:
            cells = (pairs.element[atom, None] * pairs.width + pairs.ends).flatten()
            rates = -shares * densities.rsqrt()[..., atom]
            rows = rows.index_add(2, cells, (rates[..., None] * slopes[:, None]).flatten(2))
        return rows.view(len(x), -1, pairs.width)

    def _densities(self, distances: Tensor) -> tuple[Tensor, Tensor]:
        """For each power, what each pair adds to both its atoms, and each atom's total."""
        shares = ((self.pairs.bond / distances).log()[..., None, :] * self.powers).exp()
        totals = self.rigid.expand(*shares.shape[:-1], -1)
        for atom in self.pairs.atoms.T:
            totals = totals.index_add(-1, atom, shares)
        return shares, totals


class ForceField(torch.nn.Module):
    """The terms of a classical potential. Under a linear kernel, the forces tell their sizes."""

    def __init__(self, angles: Angles) -> None:
        super().__init__()
        self.parts = torch.nn.ModuleList([PairSums(pairs := angles.pairs)])
        if len(angles.legs):
            self.parts.append(Bending(angles))
        if (pairs.power == STEEP).any():
            self.parts.append(Embedding(pairs))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([part(x) for part in self.parts], -1)

    def jacobian(self, x: Tensor) -> Tensor:
        return torch.cat([part.jacobian(x) for part in self.parts], 1)  # type: ignore[operator]
