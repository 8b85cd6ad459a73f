"""Which bonds, angles, torsions and contacts a structure has."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, permutations, product
from typing import NamedTuple

import numpy as np
from ase import Atoms
from ase.data import covalent_radii
from ase.neighborlist import neighbor_list
from ase.symbols import symbols2numbers

from kpm.study.internal import Array

NONMETALS = symbols2numbers("HHeBCNOFNeSiPSClArGeAsSeBrKrSbTeIXe")
POLAR = symbols2numbers("NOF")

BONDED, CROWDED = 1.3, 6
"""Atoms are bonded within this many sums of their covalent radii. One with more bonds than the
second number packs like a metal."""

GAP, BEYOND, SHELLS = 1.6, 3.0, 1.9
"""Atoms touch this many Å beyond that sum, and are paired so many further. Metal atoms are paired
up to so many bond lengths apart, which is three shells."""

DECAYS = {
    "bond": 1.9,
    "link": 1.3,
    "surface": 1.3,
    "metal": 2.7,
    "contact": 0.8,
    "hydrogen": 0.8,
    "span": 1.0,
}
"""The a of z = exp(-a (r - b)), in 1/Å. For metals it is a · b."""

STRAIGHT = -0.94
"""Below this cosine, an angle bends in two directions and has no torsions."""


class Entry(NamedTuple):
    """One internal coordinate.

    Attributes:
        shape: The function that gives it of its `legs`, which index the pairs of neighbours.
        family: Its key in `FAMILIES`.
        kind: What it shares polynomials with, or None if it has none.
        atoms: The atoms, and `bonds` the bonds, to whose terms it belongs.
        traits: What its stiffness falls with. `factor` multiplies the stiffness too.
    """

    shape: str
    legs: tuple[int, ...]
    family: str
    kind: tuple[int, ...] | None
    atoms: Sequence[int]
    bonds: Sequence[int] = ()
    traits: Sequence[float] = ()
    factor: float = 1.0


class Topology:
    """The ordered pairs of neighbours in a structure, periodic images included.

    Attributes:
        ends: `p x 2` atoms, and `shifts` the cells by which the second is displaced.
        lengths: Their distances, and `radii` the sums of their covalent radii.
        decay: Their a, and `rest` their b.
        family: Their keys in `FAMILIES`.
        bonded: Whether each is a directed bond, which has angles.
        twin: The index of each in the other order.
    """

    def __init__(self, atoms: Atoms) -> None:
        numbers, radii = atoms.numbers, covalent_radii[atoms.numbers]
        reach = np.maximum(SHELLS * radii, radii + (GAP + BEYOND) / 2)
        first, second, shifts, vectors = neighbor_list("ijSD", atoms, reach)
        order = np.lexsort((*shifts.T, second, first))
        self.ends, self.shifts = np.column_stack([first, second])[order], shifts[order]
        self.twin = np.lexsort((*-self.shifts.T, *self.ends.T)).argsort()
        self._vectors, self._numbers, ends = vectors[order], numbers, self.ends
        self.lengths = np.linalg.norm(self._vectors, axis=1)
        if len(same := ends[self.lengths == 0]):
            raise ValueError(f"atoms {same[0, 0]} and {same[0, 1]} coincide: move one")
        self.radii, self.rest = radii[ends].sum(1), radii[ends].sum(1)
        self._ratio = self.lengths / self.rest
        near, metal = self._ratio < BONDED, ~np.isin(numbers, NONMETALS)
        crowded = np.bincount(ends[near & ~metal[ends].any(1), 0], minlength=len(atoms)) > CROWDED
        packed = crowded.copy()
        packed[ends[near & metal[ends].all(1), 0]] = True
        self._metal = metal = metal | crowded
        self.bonded = near & ~packed[ends].any(1) & ~metal[ends].all(1)
        donor = np.zeros(len(atoms), bool)
        donor[ends[self.bonded & np.isin(numbers[ends[:, 1]], POLAR), 0]] = True
        gives = (donor & (numbers == 1))[ends[:, 0]] & np.isin(numbers[ends[:, 1]], POLAR)
        self._bonds = defaultdict(list)
        for leg in np.flatnonzero(self.bonded).tolist():
            self._bonds[int(ends[leg, 0])].append(leg)
        sorts = {
            "metal": packed[ends].all(1),
            "surface": packed[ends].any(1) & ~metal[ends].all(1),
            "link": metal[ends].sum(1) == 1,
            "bond": self.bonded,
            "span": self._spanned(),
            "hydrogen": gives | gives[self.twin],
        }
        self.family = np.select(list(sorts.values()), list(sorts), "contact")
        self.decay = np.array([DECAYS[each] for each in self.family])
        self.rest[np.isin(self.family, ["contact", "hydrogen"])] += GAP
        self.rest[self.family == "span"] += GAP / 2
        if (dense := self.family == "metal").any():
            shell = dense & (self._ratio < BONDED * np.quantile(self._least(dense), 0.5))
            self.rest[dense] *= np.median(self._ratio[shell])
            self.decay[dense] /= self.rest[dense]

    def _spanned(self) -> np.ndarray:
        """A mask of the pairs that are the ends of an angle."""
        ends = self.ends[:, 1].tolist()
        spanned = {
            (ends[a], ends[b], *(self.shifts[b] - self.shifts[a]).tolist())
            for legs in self._bonds.values()
            for a, b in permutations(legs, 2)
        }
        keys = np.hstack([self.ends, self.shifts]).tolist()
        return np.array([tuple(key) in spanned for key in keys], bool)

    def _least(self, among: np.ndarray) -> Array:
        """For each atom with one of these pairs, the least ratio of length to covalent radii."""
        least = np.full(len(self._numbers), np.inf)
        np.minimum.at(least, self.ends[among, 0], self._ratio[among])
        return least[np.isfinite(least)]

    def entries(self) -> list[Entry]:
        return [*self._pairs(), *self._angles(), *self._torsions()]

    def _pairs(self) -> Iterator[Entry]:
        numbers, ends = self._numbers[self.ends], self.ends.tolist()
        light, polar = numbers == 1, np.isin(numbers, POLAR)
        loose = np.isin(self.family, ["contact", "span"])[:, None]
        kinds = np.sort(np.where(loose, 1 - light + polar, numbers)).tolist()
        traits = np.column_stack([light.sum(1), polar.sum(1), np.log(self.radii / 1.5)]).tolist()
        wanted = (self.family != "metal") | (self.lengths < SHELLS * self.rest)
        for leg in np.flatnonzero(wanted & (np.arange(len(ends)) < self.twin)).tolist():
            family, bonds = str(self.family[leg]), [leg] * bool(self.bonded[leg])
            kind = () if family == "hydrogen" else tuple(kinds[leg])
            yield Entry("pair", (leg,), family, kind, ends[leg], bonds, traits[leg])

    def _angles(self) -> Iterator[Entry]:
        for atom, legs in self._bonds.items():
            number = int(self._numbers[atom])
            factor = min(covalent_radii[6] / covalent_radii[number], 1) ** 2
            for pair in combinations(legs, 2):
                bonds, ends = [self._bond(leg) for leg in pair], self.ends[list(pair), 1]
                light = int((self._numbers[ends] == 1).sum())
                soft = factor * (0.3 if self._metal[[atom, *ends]].any() else 1)
                if self._cosine(*pair) > STRAIGHT:
                    kind = number, len(legs), light
                    traits = [light, len(legs) == 3, number in POLAR, self._cosine(*pair) + 0.4]
                    yield Entry("cosine", pair, "angle", kind, [atom], bonds, traits, soft)
                else:
                    for shape in ("bend x", "bend y", "bend z"):
                        yield Entry(shape, pair, "line", None, [atom], bonds, (), soft)
            if len(legs) == 3:
                bonds = [self._bond(leg) for leg in legs]
                traits = [number in POLAR]
                yield Entry(
                    "volume", tuple(legs), "plane", (number,), [atom], bonds, traits, factor
                )

    def _torsions(self) -> Iterator[Entry]:
        for axis in np.flatnonzero(self.bonded & (np.arange(len(self.twin)) < self.twin)).tolist():
            atoms = self.ends[axis].tolist()
            sides = [self._beside(leg) for leg in (axis, int(self.twin[axis]))]
            counts = sorted(len(self._bonds[atom]) for atom in atoms)
            family = "twist" if counts[1] <= 3 else "torsion"
            traits = [np.clip(self._ratio[axis] - 1, -0.15, 0.3), counts[0] == 2, counts[0] == 3]
            for a, b in product(*sides):
                apart = self._vectors[axis] + self._vectors[b] - self._vectors[a]
                if apart @ apart > 0.01:  # otherwise they close a ring of three
                    for shape, kind in (("turn cosine", tuple(counts)), ("turn sine", None)):
                        yield Entry(shape, (a, axis, b), family, kind, atoms, [axis], traits)

    def _beside(self, own: int) -> list[int]:
        """The other bonds of a bond's first atom, unless they are in line with it."""
        legs = self._bonds[int(self.ends[own, 0])]
        return [leg for leg in legs if abs(self._cosine(leg, own)) < -STRAIGHT]

    def _bond(self, leg: int) -> int:
        return min(leg, int(self.twin[leg]))

    def _cosine(self, a: int, b: int) -> float:
        return float(self._vectors[a] @ self._vectors[b] / (self.lengths[a] * self.lengths[b]))
