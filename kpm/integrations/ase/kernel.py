"""The covariance of an energy that is a sum of local terms in the internal coordinates."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import sparse

from kpm.integrations.ase.families import AMPLITUDES, FAMILIES
from kpm.integrations.ase.internals import Internals, scaled
from kpm.study.internal import Array

APART = ("contact", "hydrogen")
"""An atom has one term for these families, and another for the rest."""


class Site(NamedTuple):
    """A geometry u with its internal coordinates z, their Jacobian, and that one's transpose."""

    u: Array
    z: Array
    jacobian: sparse.csr_array
    transposed: sparse.csr_array


class Kernel:
    """A sum of Matérn-5/2 kernels: on each coordinate, on those about each atom and about each
    bond, and on all together. So one reading teaches the curvature of every term at once.

    It remembers the sites and the blocks that the last call of `gram` used.
    """

    def __init__(self, internals: Internals) -> None:
        self.internals, stiffness = internals, internals.stiffness
        families = [FAMILIES[each] for each in internals.family]
        size, length = np.array([each.own for each in families]).T
        self._rates, self._own = np.sqrt(5) / length, 0.6 * (size * stiffness * length) ** 2
        members = [(2, 0, i) for i in range(len(stiffness))]
        for i, entry in enumerate(internals.entries):
            members += [(0, 2 * atom + (entry.family in APART), i) for atom in entry.atoms]
            members += [(1, bond, i) for bond in entry.bonds]
        sort, owner, column = np.array(members).T
        keys, row = np.unique(3 * owner + sort, return_inverse=True)
        weights = stiffness[column] * np.array([each.shared for each in families])[column, sort]
        self._groups = sparse.csr_array((weights, (row, column)), (len(keys), len(stiffness)))
        self._members, self._amplitudes = self._groups.T.tocsr(), np.array(AMPLITUDES)[keys % 3]
        self._sites: dict[bytes, Site] = {}
        self._blocks: dict[tuple[bytes, bytes], Array] = {}

    def site(self, u: Array) -> Site:
        if (known := self._sites.get(u.tobytes())) is not None:
            return known
        z, jacobian = self.internals(u)
        return Site(u, z, jacobian, jacobian.T.tocsr())

    def gram(self, sites: list[Site]) -> Array:
        """The lower triangle of the `nd x nd` covariance of the gradients, in Fortran's order."""
        d, keys, blocks = len(sites[0].u), [each.u.tobytes() for each in sites], {}
        gram = np.zeros((len(sites) * d, len(sites) * d), order="F")
        for i, a in enumerate(sites):
            for j, b in enumerate(sites[: i + 1]):
                block = self._blocks.get(key := (keys[i], keys[j]))
                blocks[key] = block = self.block(a, b) if block is None else block
                gram[i * d : i * d + d, j * d : j * d + d] = block
        self._sites, self._blocks = dict(zip(keys, sites, strict=True)), blocks
        return gram

    def block(self, a: Site, b: Site) -> Array:
        """`d x d`, the covariance of the gradients at two sites."""
        moves, groups = a.z - b.z, self._groups
        t, r = self._rates * np.abs(moves), np.sqrt(5 * (groups @ moves**2))
        own = self._own * self._rates**2 / 3 * (1 + t - t * t) * np.exp(-t)
        fade = self._amplitudes * np.exp(-r)
        diagonal = own + self._members @ (5 / 3 * (1 + r) * fade)
        block = (a.transposed @ scaled(b.jacobian, diagonal)).toarray()
        if a is not b:
            data = groups.data * moves[groups.indices]
            pulls = sparse.csr_array((data, groups.indices, groups.indptr), groups.shape)
            left, right = ((pulls @ each.jacobian).toarray() for each in (a, b))
            block -= left.T @ (25 / 3 * fade[:, None] * right)
        return np.asfortranarray(block)

    def values(self, moves: Array) -> Array:
        """The covariances of the energies at pairs of sites, whose z differ by `n x m` moves."""
        t, r = self._rates * np.abs(moves), np.sqrt(5 * (self._groups @ (moves**2).T)).T
        own, shared = ((1 + each + each**2 / 3) * np.exp(-each) for each in (t, r))
        return own @ self._own + shared @ self._amplitudes

    def mixed(self, moves: Array) -> Array:
        """`n x m`, the covariances of the energy at z with its slopes in z at z - `moves`."""
        t, r = self._rates * np.abs(moves), np.sqrt(5 * (self._groups @ (moves**2).T))
        shared = self._members @ (5 / 3 * self._amplitudes[:, None] * (1 + r) * np.exp(-r))
        return moves * (self._own * self._rates**2 / 3 * (1 + t) * np.exp(-t) + shared.T)

    def slope(self, moves: Array, weights: Array) -> Array:
        """The derivative in z of the sum of `mixed(moves)` times `n x m` weights."""
        t, r = self._rates * np.abs(moves), np.sqrt(5 * (self._groups @ (moves**2).T))
        own = self._own * self._rates**2 / 3 * ((1 + t - t * t) * np.exp(-t) * weights).sum(0)
        fade, along = self._amplitudes[:, None] * np.exp(-r), self._groups @ (moves * weights).T
        first, second = self._members @ ((1 + r) * fade), self._members @ (fade * along)
        return own + (5 / 3 * first.T * weights - 25 / 3 * second.T * moves).sum(0)
