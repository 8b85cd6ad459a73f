"""The mean of the energy: springs, and a classical force field with unknown coefficients."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np
from scipy import sparse

from kpm.integrations.ase.families import EMBEDDING, FAMILIES
from kpm.integrations.ase.internals import Internals
from kpm.study.internal import Array

DEGREES = np.arange(1, 5)


class Potential:
    """p functions of the internal coordinates z, whose coefficients are Gaussian.

    Each family has a spring about a centre, and each kind its polynomials. Each element among
    metals has the root of its atoms' density of neighbours, as in the tight-binding approximation.

    Attributes:
        mean: The p coefficients' means, and `std` their standard deviations.
        terms: For each polynomial function, its coordinates and what it is. `columns` lists all
            those coordinates, and `starts` where each function's begin.
        neighbours: Which coordinates add to each atom's density, beside its `rigid` part.
        elements: For each element that has densities, a mask of its atoms.
    """

    def __init__(self, internals: Internals) -> None:
        self._stiffness, kinds = internals.stiffness, defaultdict(list)
        for i, entry in enumerate(internals.entries):
            if entry.kind is not None:
                kinds[entry.family, entry.kind].append(i)
        self.terms: list[tuple[np.ndarray, Any]] = []
        sizes: list[tuple[float, float]] = []
        for name, family in FAMILIES.items():
            if len(own := np.flatnonzero(internals.family == name)):
                self.terms.append((own, "spring"))
                sizes.append(family.spring)
        for (name, _), members in kinds.items():
            family, own = FAMILIES[name], np.array(members)
            if family.alike and len(own) > 1:
                self.terms.append((own, "alike"))
                sizes.append((0.0, family.alike))
            self.terms += [(own, term[0]) for term in family.terms]
            sizes += [term[1:] for term in family.terms]
        self.columns = np.concatenate([own for own, _ in self.terms])
        self.starts = np.cumsum([0, *(len(own) for own, _ in self.terms)])
        self._embed(internals)
        sizes += [(0.0, EMBEDDING[1])] * (len(EMBEDDING[0]) * len(self.elements))
        self.mean, self.std = np.array(sizes).T

    def _embed(self, internals: Internals) -> None:
        """Find the pairs in each atom's density, and what those of fixed length add to it."""
        topology, numbers = internals.topology, internals.layout.atoms.numbers
        dense = "metal", "surface"
        cells = [
            (atom, i)
            for i, each in enumerate(internals.entries)
            if each.family in dense
            for atom in each.atoms
        ]
        rows, columns = np.array(cells, int).reshape(-1, 2).T
        shape = len(numbers), len(self._stiffness)
        self.neighbours = sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape)
        self.elements = np.unique(numbers[rows])[:, None] == numbers
        self.rigid = np.full((len(EMBEDDING[0]), len(numbers)), 1e-9)
        legs = [each.legs[0] for each in internals.rigid if each.family in dense]
        z = np.exp(topology.decay[legs] * (topology.rest - topology.lengths)[legs])
        for density, power in zip(self.rigid, EMBEDDING[0], strict=True):
            np.add.at(density, topology.ends[legs], z[:, None] ** power)

    def centre(self, z: Array) -> Centred:
        """With the springs at rest at z."""
        parts = []
        for own, term in self.terms:
            stiffness, part = self._stiffness[own], np.zeros((len(own), len(DEGREES)))
            if term == "spring":
                part[:, 0], part[:, 1] = -stiffness * z[own], stiffness / 2
            elif term == "alike":
                part[:, 0] = stiffness * (z[own] - z[own].mean())
            else:
                part[:] = term
            parts.append(part)
        return Centred(self, np.concatenate(parts))


class Centred:
    """The functions of a `potential`, given the `polynomials` of each one's coordinates."""

    def __init__(self, potential: Potential, polynomials: Array) -> None:
        self._of, self._polynomials = potential, polynomials
        self._rates = (polynomials * DEGREES).T.copy()

    def values(self, z: Array) -> Array:
        """Of all p."""
        of, at = self._of, z[self._of.columns]
        sums = np.add.reduceat(at * _horner(self._polynomials.T, at), of.starts[:-1])
        return np.concatenate([sums, *(of.elements @ root for _, root in self._roots(z))])

    def slopes(self, z: Array) -> sparse.csr_array:
        """`p x m`."""
        of = self._of
        data, shape = _horner(self._rates, z[of.columns]), (len(of.terms), len(z))
        parts = [sparse.csr_array((data, of.columns, of.starts), shape)]
        for power, root in self._roots(z):
            rows = (of.elements / root) @ of.neighbours * (power / 2 * z ** (power - 1))
            parts.append(sparse.csr_array(rows))
        return sparse.vstack(parts, "csr") if len(parts) > 1 else parts[0]

    def slope(self, z: Array, coefficients: Array) -> Array:
        """Of their sum with these coefficients."""
        of, count = self._of, len(self._of.terms)
        each = coefficients[:count].repeat(np.diff(of.starts))
        slope: Any = np.bincount(of.columns, each * _horner(self._rates, z[of.columns]), len(z))
        sizes = coefficients[count:].reshape(len(EMBEDDING[0]), len(of.elements))
        for (power, root), size in zip(self._roots(z), sizes, strict=False):
            slope += (size @ of.elements / root) @ of.neighbours * (power / 2 * z ** (power - 1))
        return slope

    def _roots(self, z: Array) -> list[tuple[int, Array]]:
        """Each power, and the root of each atom's density under it."""
        of = self._of
        return [
            (power, np.sqrt(rigid + of.neighbours @ z**power))
            for power, rigid in zip(EMBEDDING[0], of.rigid, strict=True)
            if len(of.elements)
        ]


def _horner(coefficients: Array, z: Array) -> Array:
    return coefficients[0] + z * (coefficients[1] + z * (coefficients[2] + z * coefficients[3]))
