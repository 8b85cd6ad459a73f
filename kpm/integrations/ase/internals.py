"""The internal coordinates of a structure, and their sparse Jacobian."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from itertools import groupby
from operator import mul

import numpy as np
from scipy import linalg, sparse

from kpm.integrations.ase.families import FAMILIES
from kpm.integrations.ase.layout import Layout
from kpm.integrations.ase.topology import BONDED, Entry, Topology
from kpm.study.internal import Array

LOOSE, SWAY = 1e-3, 0.3
"""The stiffness of a Cartesian coordinate is at least this many eV/Å². In a field, it is such that
the force which no internal coordinate explains moves an atom by this many Å."""

DRIFT, STRETCH = 1.5, 0.08
"""The coordinates are listed anew once an atom has moved by this many Å, or a bond's length has
changed by this share."""


class Internals:
    """The m coordinates z of the structure at u: distances, angles, torsions, and lastly u itself.

    The last carry an external field, or whatever else the others cannot express.

    Args:
        slope: The gradient at u, which shows any such field, and `noise` its standard deviation.

    Attributes:
        entries: All but the last, by their shape.
        family: The key in `FAMILIES` of each coordinate, and `stiffness` its typical curvature.
        topology: The pairs of neighbours.
    """

    def __init__(self, layout: Layout, u: Array, slope: Array, noise: float) -> None:
        self.layout, self.origin = layout, u
        self.topology = topology = Topology(layout.placed(u))
        ends = layout.columns[topology.ends]
        changes = (ends >= 0).any(1) & (ends[:, 0] != ends[:, 1]) | (layout.width > layout.moving)
        every, changing = topology.entries(), set(np.flatnonzero(changes).tolist())
        self.rigid = [each for each in every if changing.isdisjoint(each.legs)]
        self.entries = [each for each in every if not changing.isdisjoint(each.legs)]
        self.entries.sort(key=lambda each: (each.shape != "pair", each.shape))
        self._index()
        self.family = np.array([each.family for each in self.entries] + ["place"] * len(u))
        self.stiffness = np.array([_stiffness(each) for each in self.entries] + [1e-7] * len(u))
        self._reach = np.array([FAMILIES[each].reach for each in self.family])
        self._reach[len(self.entries) + layout.moving :] = np.inf
        left = 1e-7 * linalg.solve(self.metric(self(u)[1]), slope, assume_a="pos")
        field = np.sqrt(max(np.mean(left**2) - 4 * noise**2 * min(6 / len(u), 1), 0))
        self.stiffness[len(self.entries) :] = max(LOOSE, field / SWAY)

    def _index(self) -> None:
        """Find each leg's vector, and the cells of the Jacobian that its derivatives add to."""
        layout, topology, count = self.layout, self.topology, len(self.entries)
        rows = np.repeat(np.arange(count), [len(each.legs) for each in self.entries])
        legs = np.array([leg for each in self.entries for leg in each.legs], int)
        self._used, self._legs = np.unique(legs, return_inverse=True)
        self._first, self._second = topology.ends[self._used].T
        self._shifts = topology.shifts[self._used] @ layout.cell
        self._parts, start = [], 0
        for shape, own in groupby(self.entries, lambda each: each.shape):
            sizes = [len(each.legs) for each in own]
            self._parts.append(
                (shape, self._legs[start : start + sum(sizes)].reshape(len(sizes), -1))
            )
            start += sum(sizes)
        firsts, width = layout.columns[topology.ends[legs]].T[..., None], layout.width
        atoms = np.where(firsts < 0, -1, width * rows[:, None] + firsts + np.arange(3))
        cell = width * rows[:, None] + np.arange(layout.moving, width)
        places = count * width + (width + 1) * np.arange(width)
        cells = np.concatenate([[-1], atoms.ravel(), cell.ravel(), places])
        cells, slots = np.unique(cells, return_inverse=True)
        self._slots, self._columns = slots[1:], (cells[1:] % width).astype(np.int32)
        self._starts = np.searchsorted(cells[1:] // width, np.arange(count + width + 1)).astype(
            np.int32
        )

    def _vectors(self, u: Array) -> tuple[Array, Array, Array]:
        """The legs in the undeformed cell, the deformation, and the legs' lengths."""
        positions, deformation = self.layout.positions(u), self.layout.deformation(u)
        vectors = positions[self._second] - positions[self._first] + self._shifts
        return vectors, deformation, np.sqrt(np.square(vectors @ deformation.T).sum(1))

    def __call__(self, u: Array) -> tuple[Array, sparse.csr_array]:
        """z at u, and its `m x d` Jacobian."""
        vectors, deformation, lengths = self._vectors(u)
        units, values, slopes = vectors @ deformation.T / lengths[:, None], [], [np.zeros((0, 3))]
        for shape, legs in self._parts:
            own = units[legs]
            if shape == "pair":
                pairs, topology = self._used[legs[:, 0]], self.topology
                z = np.exp(topology.decay[pairs] * (topology.rest[pairs] - lengths[legs[:, 0]]))
                slope = -(topology.decay[pairs] * z)[:, None, None] * own
            else:
                z, slope = SHAPES[shape](*own.transpose(1, 0, 2))
                slope = (slope - own * _dot(slope, own)) / lengths[legs, None]
            values.append(z.ravel())
            slopes.append(slope.reshape(-1, 3))
        along = np.concatenate(slopes)
        moved, cell = (along @ deformation).ravel(), np.zeros(0)
        if len(rates := self.layout.deformation_slopes(u)):
            pulls = along[:, :, None] * vectors[self._legs, None]
            cell = (pulls.reshape(-1, 9) @ rates.reshape(-1, 9).T).ravel()
        data = np.bincount(self._slots, np.concatenate([-moved, moved, cell, np.ones(len(u))]))[1:]
        shape = len(self._starts) - 1, len(u)
        jacobian = sparse.csr_array((data, self._columns, self._starts), shape)
        return np.concatenate([*values, u - self.origin]), jacobian

    def metric(self, jacobian: sparse.csr_array) -> Array:
        """`d x d`, the Hessian of springs with the typical stiffness."""
        return (jacobian.T @ scaled(jacobian, self.stiffness)).toarray()

    def idle(self, u: Array, metric: Array, normals: Array) -> Array:
        """`d x k` orthonormal shifts and turns of all free atoms that change no internal
        coordinate, given the `metric` at u, and that have no part along the `normals`."""
        at, moving = self.layout.positions(u)[self.layout.free], self.layout.moving
        if not moving:
            return np.zeros((len(u), 0))
        moves, arms = np.zeros((6, len(u))), at - at.mean(0)
        moves[:3, :moving] = np.tile(np.eye(3), len(at))
        moves[3:, :moving] = np.cross(np.eye(3)[:, None], arms).reshape(3, -1)
        basis = linalg.orth(moves.T, 1e-6)
        held = normals.T @ basis
        costs, axes = np.linalg.eigh(basis.T @ metric @ basis + held.T @ held)
        return basis @ axes[:, costs - self.stiffness[-1] < 1e-9]

    def distance(self, start: Array, z: Array) -> float:
        """The greatest change of a coordinate from `start`, in units of its family's reach."""
        return float((np.abs(z - start) / (self._reach * np.abs(start).clip(1))).max())

    def holds(self, u: Array) -> bool:
        """Whether a list that was made at u would be much the same."""
        topology, lengths = self.topology, self._vectors(u)[2]
        old, family = topology.lengths[self._used], topology.family[self._used]
        radii = topology.radii[self._used]
        bonds = (np.minimum(old, lengths) < BONDED * radii) & ~np.isin(family, ["metal", "span"])
        change = np.abs(lengths / old - 1)
        return bool(
            np.abs(u - self.origin)[: self.layout.moving].max(initial=0) < DRIFT
            and change[bonds].max(initial=0) < STRETCH
            and change[family == "metal"].max(initial=0) < 4 * STRETCH
        )


def scaled(matrix: sparse.csr_array, factors: Array) -> sparse.csr_array:
    """With each row multiplied by its factor."""
    data = matrix.data * factors.repeat(np.diff(matrix.indptr))
    return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)


def _stiffness(entry: Entry) -> float:
    family = FAMILIES[entry.family]
    return family.stiffness * entry.factor * math.exp(-sum(map(mul, family.rates, entry.traits)))


def _dot(a: Array, b: Array) -> Array:
    return np.einsum("...i,...i", a, b)[..., None]


def _cross(a: Array, b: Array) -> Array:
    return a[:, [1, 2, 0]] * b[:, [2, 0, 1]] - a[:, [2, 0, 1]] * b[:, [1, 2, 0]]


def _cosine(a: Array, b: Array) -> tuple[Array, Array]:
    return _dot(a, b), np.stack([b, a], 1)


def _bend(axis: int, a: Array, b: Array) -> tuple[Array, Array]:
    return (a + b)[:, axis], np.broadcast_to(np.eye(3)[axis], (len(a), 2, 3))


def _volume(a: Array, b: Array, c: Array) -> tuple[Array, Array]:
    slope = np.stack([_cross(b, c), _cross(c, a), _cross(a, b)], 1)
    return _dot(a, slope[:, 0]), slope


def _turn(sine: bool, a: Array, axis: Array, c: Array) -> tuple[Array, Array]:
    """The cosine or sine of a torsion, which fades smoothly where an angle straightens."""
    p, q = _dot(a, axis), _dot(c, axis)
    if sine:
        z, slope = _volume(a, axis, c)
    else:
        z, slope = _dot(a, c) - p * q, np.stack([c - q * axis, -q * a - p * c, a - p * axis], 1)
    left, right = 1.01 - p**2, 1.01 - q**2
    size, p, q = np.sqrt(left * right), z * p / left, z * q / right
    return z / size, (slope + np.stack([p * axis, p * a + q * c, q * axis], 1)) / size[..., None]


SHAPES: dict[str, Callable[..., tuple[Array, Array]]] = {
    "cosine": _cosine,
    "volume": _volume,
    "turn cosine": partial(_turn, False),
    "turn sine": partial(_turn, True),
    **{f"bend {name}": partial(_bend, axis) for axis, name in enumerate("xyz")},
}
"""Functions of `n x 3` unit vectors, which give n values and their `n x legs x 3` derivatives."""
