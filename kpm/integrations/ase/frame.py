"""A study about one geometry: its box, its kernel, and how it is told the forces."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from ase import Atoms
from ase.constraints import FixAtoms
from ase.data import covalent_radii
from gpytorch.kernels import Kernel

from kpm.integrations.ase.features import InverseDistances
from kpm.integrations.ase.prior import kernel_on, likeliest_kernel
from kpm.integrations.stopping import MOST
from kpm.study import Best, Gradient, Study
from kpm.study.inspection import centre, centre_slope
from kpm.study.internal import Array, Params, core_of

STEP = 0.2
"""A coordinate moves by up to this share of the mean covalent radius. More can change the basin."""

WIDTH = 10
"""The box is so many steps wide, since a local search moves by up to a tenth of it."""

MARGIN = 0.05
"""Within this share of the box from a wall, the pairs of neighbours are due to be listed anew."""

ROUGHNESS, SHARE = 2e-3, (0.01, 0.1)
"""Exact forces are trusted to this many eV/Å, but within these shares of their own size: the pairs
that are left out, and a calculator's own tolerance, leave something that no model can fit."""

FINEST = 1e-4
"""Below this force in eV/Å, rounding blurs a model of the whole descent, so a plain one follows."""

UNEXPLAINED = 0.5
"""So it does if distances leave this share of a force unexplained, as they do that of a field."""


class Reading(NamedTuple):
    """One call of the calculator. It has no gradient if it failed."""

    x: Array
    gradient: Array | None


def moving_atoms(atoms: Atoms) -> np.ndarray:
    """The indices of the atoms that no `FixAtoms` holds."""
    fixed = [i for each in atoms.constraints if isinstance(each, FixAtoms) for i in each.index]
    return np.delete(np.arange(len(atoms)), fixed)


class Frame:
    """A local study about `first`, of an ASE `Optimizable` that was made from `subject`.

    Unless it is to be `plain`, atoms have a kernel on their inverse distances. A cell has kpm's
    own, on the coordinates, and so have atoms whose forces a constraint projects.
    """

    def __init__(
        self, subject: Any, first: Reading, noise: float | None, maxstep: float, plain: bool
    ) -> None:
        self.origin, self.noise, self.free = first.x, noise, np.arange(len(first.x))
        self.width, self.pairs = WIDTH * maxstep / 2, None  # a first step is blind
        if isinstance(subject, Atoms):
            moving = moving_atoms(subject)
            if len(moving):
                self.free = self.free.reshape(-1, 3)[moving].ravel()
            if not plain and all(isinstance(each, FixAtoms) for each in subject.constraints):
                self.width = WIDTH * min(maxstep, STEP * covalent_radii[subject.numbers].mean())
                self.pairs = self._pairs(subject, moving)
        self.names = [f"x{i}" for i in self.free]
        self.study = self._study(self.pairs and kernel_on(self.pairs))
        self._query: Any = None
        self._told: dict[int, Reading] = {}
        self._best: Best | None = None
        self.tell(first)

    def _pairs(self, atoms: Atoms, moving: np.ndarray) -> InverseDistances | None:
        """None if no atom that moves has a neighbour."""
        atoms = Atoms(atoms.numbers, self.origin.reshape(-1, 3), cell=atoms.cell, pbc=atoms.pbc)
        corner = self.origin[self.free] - self.width / 2
        try:
            return InverseDistances(atoms, moving, corner, self.width)
        except ValueError:
            return None

    def _study(self, kernel: Kernel | None) -> Study:
        return Study(
            dict.fromkeys(self.names, (-self.width / 2, self.width / 2)),
            Gradient(noise=self.noise or 0), maximize=False, goal="local", kernel=kernel, seed=0,
            fit=kernel is None,
        )  # fmt: skip

    def ask(self) -> Array:
        """The next geometry."""
        self._query = self._query or self.study.ask()
        return self.point(self._query.params)

    def tell(self, reading: Reading) -> None:
        """At the geometry that was read, which constraints may have moved from the one asked."""
        if self._query is not None:
            self.study.retract(self._query)
        self._query, self._best = None, None
        noise = self.noise
        if self.pairs and not noise and reading.gradient is not None:
            size = self._size(reading)
            noise = float(np.hypot(SHARE[0] * size, min(ROUGHNESS, SHARE[1] * size)))
        self._told[self._enter(self.study, reading, noise)] = reading

    def _size(self, reading: Reading) -> float:
        return float(np.sqrt(np.mean(np.array(reading.gradient)[self.free] ** 2)))

    def _enter(self, study: Study, reading: Reading, noise: float | None) -> int:
        moves = (reading.x - self.origin)[self.free].tolist()
        query = core_of(study).enter([dict(zip(self.names, moves, strict=True))], None)
        if reading.gradient is None:
            study.fail(query.id, "the calculator failed")
        else:
            study.tell(query.id, reading.gradient[self.free], noise=noise)
        return query.id

    def best(self) -> Best:
        """The recommendation. With noise, it trusts the force field as far as the forces do."""
        if self._best is None:
            noise, pairs = self.noise, self.pairs
            self._best = (self._averaging(noise, pairs) if noise and pairs else self.study).best()
        return self._best

    def _averaging(self, noise: float, pairs: InverseDistances) -> Study:
        """A study of the last readings, in which large forces, far from the minimum, count less."""
        latest = [each for each in self._told.values() if each.gradient is not None][-MOST:]
        stds = np.hypot(noise, [SHARE[1] * self._size(each) for each in latest])
        read = np.array([(each.x - self.origin, each.gradient) for each in latest])[..., self.free]
        in_cube = 0.5 + read[:, 0] / self.width, read[:, 1] * self.width, stds * self.width
        study = self._study(likeliest_kernel(pairs, *in_cube))
        for reading, std in zip(latest, stds.tolist(), strict=True):
            self._enter(study, reading, std)
        for reading in (each for each in self._told.values() if each.gradient is None):
            self._enter(study, reading, None)
        return study

    def point(self, params: Params) -> Array:
        x = self.origin.copy()
        x[self.free] += [params[name] for name in self.names]
        return x

    def lowest(self) -> Reading:
        """The reading that the model holds to be the lowest."""
        return self._told[centre(core_of(self.study)).id]

    def is_outgrown(self) -> bool:
        """Whether exact forces have become too fine for a model on distances, or are beyond it."""
        if self.noise or not self.pairs:
            return False
        gradient = np.array(self.lowest().gradient)[self.free]
        error = centre_slope(core_of(self.study)) / self.width - gradient
        size = np.abs(gradient).max()
        return bool(size < FINEST or np.abs(error).max() > UNEXPLAINED * size)

    def holds(self, x: Array) -> bool:
        """Whether the search can go on from there."""
        return bool(np.abs(x - self.origin).max() < (0.5 - MARGIN) * self.width)
