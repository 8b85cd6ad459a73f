"""How a study's coordinates place the atoms and the cell, and which moves the constraints allow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from ase import Atoms
from ase.constraints import FixAtoms
from ase.filters import Filter, FrechetCellFilter, StrainFilter, UnitCellFilter
from ase.stress import voigt_6_to_full_3x3_stress
from scipy.linalg import expm, expm_frechet, logm, orth

from kpm.study.internal import Array

MOST_ATOMS = 666
"""A study has up to 2,000 parameters, and each moving atom takes three."""

SAME = 1e-6
"""Coordinates within this many Å are one geometry, which a text file has rounded."""


def atoms_of(subject: Any) -> Atoms | None:
    """The one structure whose energy is minimised, or None if the subject is anything else.

    A band of images has no such energy. Nor have forces that a constraint mirrors.
    """
    if type(subject) in (Filter, StrainFilter, UnitCellFilter, FrechetCellFilter):
        subject = subject.atoms
    if not isinstance(subject, Atoms):
        return None
    probe, twin = np.random.default_rng(0).normal(size=subject.positions.shape), subject.copy()
    for each in twin.constraints:  # the user's own remember the last forces that they saw
        once = _kept(each, twin, probe)
        if not np.allclose(_kept(each, twin, once), once, 0, 1e-4):
            return None
    return subject


def moving_atoms(atoms: Atoms) -> np.ndarray:
    """The indices of the atoms that no `FixAtoms` holds."""
    fixed = [i for each in atoms.constraints if isinstance(each, FixAtoms) for i in each.index]
    return np.delete(np.arange(len(atoms)), fixed)


def enforce(atoms: Atoms) -> None:
    """Move the atoms if a constraint has been set to a value that they do not have yet."""
    (twin := atoms.copy()).set_positions(atoms.positions)
    if not np.allclose(twin.positions, atoms.positions, 0, 100 * SAME):
        atoms.set_positions(twin.positions)


def raw_gradient(subject: Any, atoms: Atoms) -> Array:
    """The gradient with the forces that restraints add, and those that constraints take away."""
    if isinstance(subject, StrainFilter):
        return -subject.get_forces().ravel()
    forces = np.array(subject.get_forces(apply_constraint=False))
    zero, twin = np.zeros_like(atoms.positions), atoms.copy()
    added = sum((_adjusted(each, twin, zero) for each in twin.constraints), zero)
    if isinstance(subject, UnitCellFilter):
        added = added @ subject.deform_grad()
    added = added[subject.index] if type(subject) is Filter else added
    forces[: len(added)] += added
    return -forces.ravel()


class Layout:
    """Coordinates u for atoms or a filter of them, which are 0 at the first of some `geometries`.

    They are the moves of the free atoms in the undeformed cell, then those of the cell that its
    filter allows. A fixed atom has them too if it stands elsewhere in one of the geometries.

    Attributes:
        atoms: A copy of the structure, with its constraints.
        columns: For each atom, the index of its first coordinate, or -1 if it has none.
        free: The atoms that have coordinates.
        moving: How many coordinates the atoms have, of `width` in all.
        cell: The undeformed cell.
    """

    def __init__(self, subject: Any, atoms: Atoms, geometries: Sequence[Array]) -> None:
        self.atoms, now = atoms.copy(), subject.get_positions().ravel()
        seen = np.arange(0 if isinstance(subject, StrainFilter) else len(atoms))
        seen = seen[subject.index] if type(subject) is Filter else seen
        moves = (np.array(geometries) - now)[:, : 3 * len(seen)].reshape(len(geometries), -1, 3)
        free = np.isin(seen, moving_atoms(atoms))
        wider = free | (np.abs(moves) > SAME).any((0, 2))
        wider |= not (wider.any() or isinstance(subject, UnitCellFilter))  # a study needs some
        if wider.sum() > MOST_ATOMS or np.array_equal(wider, free):
            self.atoms.constraints = [
                each for each in self.atoms.constraints if not isinstance(each, FixAtoms)
            ]
        else:
            free = wider
        self.free, self._slots = seen[free], np.flatnonzero(free.repeat(3))
        self.columns = np.full(len(atoms), -1)
        self.columns[self.free] = 3 * np.arange(len(self.free))
        self._tail, self._exponential = 3 * len(seen), isinstance(subject, FrechetCellFilter)
        self.cell, self._strains, rates = _cell_moves(subject, atoms)
        self.moving, self.width = len(self._slots), len(self._slots) + len(self._strains)
        self._rates = np.tensordot(self._strains, rates, 1)
        strained = np.linalg.solve(self.cell, atoms.cell).T if len(rates) else np.eye(3)
        self._origin = now.copy()
        self._origin[self._slots] = geometries[0][self._slots]
        self._origin[self._tail :] += (
            self._strains.T @ self.slope(geometries[0] - now)[self.moving :]
        )
        back = np.tensordot((self._origin - now)[self._tail :], rates, 1)
        self._deformation = (logm(strained).real if self._exponential else strained) + back
        self._positions = atoms.positions @ np.linalg.inv(strained).T
        self._positions[self.free] = self._origin[self._slots].reshape(-1, 3)
        self._normals: dict[int, Array] = {}

    def slope(self, gradient: Array) -> Array:
        """A gradient of the subject, along u."""
        return np.append(gradient[self._slots], self._strains @ gradient[self._tail :])

    def coordinates(self, x: Array) -> Array:
        """The u nearest to a geometry of the subject."""
        return self.slope(x - self._origin)

    def geometry(self, u: Array) -> Array:
        x = self._origin.copy()
        x[self._slots] += u[: self.moving]
        x[self._tail :] += u[self.moving :] @ self._strains
        return x

    def positions(self, u: Array) -> Array:
        """Of all atoms, in the undeformed cell."""
        positions = self._positions.copy()
        positions[self.free] += u[: self.moving].reshape(-1, 3)
        return positions

    def deformation(self, u: Array) -> Array:
        """The matrix F that takes a vector v of the undeformed cell to F v."""
        matrix = self._deformation + np.tensordot(u[self.moving :], self._rates, 1)
        return expm(matrix) if self._exponential else matrix

    def deformation_slopes(self, u: Array) -> Array:
        """`k x 3 x 3`, along the cell's k coordinates."""
        if not self._exponential or not len(self._rates):
            return self._rates
        matrix = self._deformation + np.tensordot(u[self.moving :], self._rates, 1)
        return np.array([expm_frechet(matrix, each, compute_expm=False) for each in self._rates])

    def placed(self, u: Array) -> Atoms:
        """`atoms`, moved there."""
        deformation = self.deformation(u)
        self.atoms.cell[:] = self.cell @ deformation.T
        self.atoms.positions = self.positions(u) @ deformation.T
        return self.atoms

    def read(self, calculator: Any, u: Array) -> tuple[float, Array]:
        """A calculator's energy there, and its gradient along u. Constraints are left out."""
        atoms, deformation = self.placed(u).copy(), self.deformation(u)
        atoms.constraints, atoms.calc = [], calculator
        slope = -(atoms.get_forces() @ deformation)[self.free].ravel()
        if len(self._rates):
            pull = atoms.get_volume() * atoms.get_stress(voigt=False) @ np.linalg.inv(deformation).T
            slope = np.append(slope, np.tensordot(self.deformation_slopes(u), pull, 2))
        return float(atoms.get_potential_energy()), slope

    def allowed(self, start: Array, u: Array) -> Array:
        """Where the constraints put a move from `start` to u."""
        if not self.atoms.constraints:
            return u
        deformation, cell = self.deformation(u), u[self.moving :]
        atoms = self.placed(np.append(start[: self.moving], cell))
        atoms.set_positions(self.positions(u) @ deformation.T)
        moves = atoms.positions @ np.linalg.inv(deformation).T - self._positions
        return np.append(moves[self.free], cell)

    def normals(self, u: Array) -> Array:
        """`width x k` orthonormal directions along which the constraints allow no move."""
        found = [np.zeros((self.moving, 0))]
        if not self.atoms.constraints or not self.moving:
            return np.zeros((self.width, 0))
        atoms, deformation = self.placed(u), self.deformation(u)
        for i, each in enumerate(atoms.constraints):
            self._normals[i] = _normals(each, atoms, self._normals.get(i))
            found.append((self._normals[i] @ deformation)[:, self.free].reshape(-1, self.moving).T)
        normals = orth(np.hstack(found), 1e-6)
        return np.pad(normals, ((0, self.width - self.moving), (0, 0)))


def _cell_moves(subject: Any, atoms: Atoms) -> tuple[Array, Array, Array]:
    """The undeformed cell, the `k x c` allowed moves of the filter's c coordinates of the cell,
    and how each of those c changes the deformation, or its logarithm."""
    if isinstance(subject, StrainFilter):
        rates = voigt_6_to_full_3x3_stress(np.diag([1, 1, 1, 0.5, 0.5, 0.5]))
        return np.array(subject.origcell), np.eye(6)[subject.mask != 0], rates
    if not isinstance(subject, UnitCellFilter):
        return atoms.cell.array.copy(), np.zeros((0, 0)), np.zeros((0, 3, 3))
    mask, trace = np.ravel(subject.mask) != 0, np.eye(3).ravel()
    moves = (trace[None] if subject.hydrostatic_strain else np.eye(9)) * mask
    if subject.constant_volume:
        moves = (moves - np.outer(moves @ trace, trace) / 3).round(12)
    factor = getattr(subject, "exp_cell_factor", subject.cell_factor)
    return np.array(subject.orig_cell), orth(moves.T, 1e-9).T, np.eye(9).reshape(9, 3, 3) / factor


def _adjusted(constraint: Any, atoms: Atoms, forces: Array) -> Array:
    constraint.adjust_forces(atoms, forces := forces.copy())
    return forces


def _kept(constraint: Any, atoms: Atoms, forces: Array) -> Array:
    """What a constraint leaves of these forces, without any that it adds."""
    return _adjusted(constraint, atoms, forces) - _adjusted(constraint, atoms, 0 * forces)


def _normals(constraint: Any, atoms: Atoms, last: Array | None) -> Array:
    """`k x n x 3` forces that span those which a constraint removes. It keeps the `last` if they
    still do, and otherwise probes with random forces."""
    rng, shape = np.random.default_rng(0), atoms.positions.shape
    if last is not None:
        mixture = np.tensordot(rng.normal(size=len(last)), last, 1)
        if np.abs(_kept(constraint, atoms, mixture)).max() < 1e-9:
            return last
    rows = np.zeros((0, atoms.positions.size))
    while len(rows) < rows.shape[1]:
        probe = rng.normal(size=shape)
        new = (probe - _kept(constraint, atoms, probe)).ravel()
        for _ in range(2):
            new = new - rows @ new @ rows
        if (size := np.linalg.norm(new)) < 1e-6:
            break
        rows = np.vstack([rows, new / size])
    return rows.reshape(-1, *shape)
