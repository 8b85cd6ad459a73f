"""A study about one geometry: its box, its kernel, and how it is told the forces."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from ase import Atoms
from ase.constraints import FixAtoms
from ase.data import covalent_radii
from gpytorch.kernels import Kernel, LinearKernel, MaternKernel, ScaleKernel

from kpm.integrations.ase.features import STEEP, InverseDistances, PairSums
from kpm.kernels import FeatureKernel
from kpm.models.priors import on_log_scale
from kpm.study import Gradient, Study
from kpm.study.inspection import centre, centre_slope
from kpm.study.internal import Array, Params, core_of

STEP = 0.2
"""A coordinate moves by up to this share of the mean covalent radius. More can change the basin."""

WIDTH = 10
"""The box is so many steps wide, since a local search moves by up to a tenth of it."""

MARGIN = 0.05
"""Within this share of the box from a wall, the pairs of neighbours are due to be listed anew."""

LENGTH = 1.1
"""The lengthscale in inverse distances. Fitting it saves no force calls, and slows each step."""

PAIRS = 60
"""Beyond so many pairs the lengthscale grows like their root, as distances between points do."""

AMPLITUDE = 10.0
"""The variance of the energy's slope along a feature, in eV²: that of a chemical bond."""

PAIR_POTENTIAL = 100.0
"""The variance of a pair potential's coefficients: so large that the forces alone decide them."""

ROUGHNESS, SHARE = 2e-3, (0.01, 0.1)
"""Exact forces are trusted to this many eV/Å, but within these shares of their own size: the pairs
that are left out, and a calculator's own tolerance, leave something that no model can fit."""

FINEST = 1e-4
"""Below this force in eV/Å, rounding blurs a model of the whole descent, so a plain one follows."""

UNEXPLAINED = 0.5
"""So it does if distances leave this share of a force unexplained, as they do that of a field."""


class Reading(NamedTuple):
    """One call of the calculator. It has no gradient if it failed, and perhaps a NaN energy."""

    x: Array
    gradient: Array | None
    energy: float


class Frame:
    """A local study about `first`, of an ASE `Optimizable` that was made from `subject`.

    Unless it is to be `plain`, atoms have a kernel on their inverse distances. A cell has kpm's
    own, on the coordinates, and so have atoms whose forces a constraint projects.
    """

    def __init__(
        self, subject: Any, first: Reading, noise: float | None, maxstep: float, plain: bool
    ) -> None:
        self.origin, self.noise, self.free = first.x, noise, np.arange(len(first.x))
        self.width, kernel = WIDTH * maxstep / 2, None  # a first step is blind
        if isinstance(subject, Atoms):
            fixing = [each for each in subject.constraints if isinstance(each, FixAtoms)]
            moving = np.delete(np.arange(len(subject)), [i for c in fixing for i in c.index])
            if len(moving):
                self.free = self.free.reshape(-1, 3)[moving].ravel()
            if not plain and len(fixing) == len(subject.constraints):
                self.width = WIDTH * min(maxstep, STEP * covalent_radii[subject.numbers].mean())
                kernel = self._kernel(subject, moving)
        self.on_pairs, self.names = kernel is not None, [f"x{i}" for i in self.free]
        self.study = Study(
            dict.fromkeys(self.names, (-self.width / 2, self.width / 2)),
            Gradient(noise=noise or 0), maximize=False, goal="local", kernel=kernel, seed=0,
            fit=kernel is None,
        )  # fmt: skip
        self._query: Any = None
        self._told: dict[int, Reading] = {}
        self.tell(first)

    def _kernel(self, atoms: Atoms, moving: np.ndarray) -> Kernel | None:
        """None if no atom that moves has a neighbour."""
        atoms = Atoms(atoms.numbers, self.origin.reshape(-1, 3), cell=atoms.cell, pbc=atoms.pbc)
        try:
            pairs = InverseDistances(
                atoms, moving, self.origin[self.free] - self.width / 2, self.width
            )
        except ValueError:
            return None
        length = LENGTH * max(len(pairs.bond) / PAIRS, 1) ** 0.5
        variance = 0.6 * AMPLITUDE * length**2  # a Matérn-5/2 slope has 5/3 of it over length²
        base = MaternKernel(lengthscale_constraint=on_log_scale(length))
        scaled = ScaleKernel(base, outputscale_constraint=on_log_scale(variance))
        kernel: Kernel = FeatureKernel(pairs, scaled)
        if (pairs.power == STEEP).any():
            potential = LinearKernel(variance_constraint=on_log_scale(PAIR_POTENTIAL))
            kernel += FeatureKernel(PairSums(pairs), potential)
        return kernel

    def ask(self) -> Array:
        """The next geometry."""
        self._query = self._query or self.study.ask()
        return self.point(self._query.params)

    def tell(self, reading: Reading) -> None:
        """At the geometry that was read, which constraints may have moved from the one asked."""
        if self._query is not None:
            self.study.retract(self._query)
        moves = (reading.x - self.origin)[self.free].tolist()
        query = core_of(self.study).enter([dict(zip(self.names, moves, strict=True))], None)
        self._query, self._told[query.id] = None, reading
        if reading.gradient is None:
            self.study.fail(query.id, "the calculator failed")
            return
        gradient, noise = reading.gradient[self.free], self.noise
        if self.on_pairs and not noise:
            size = float(np.sqrt(np.mean(gradient**2)))
            noise = float(np.hypot(SHARE[0] * size, min(ROUGHNESS, SHARE[1] * size)))
        self.study.tell(query.id, gradient, noise=noise)

    def point(self, params: Params) -> Array:
        x = self.origin.copy()
        x[self.free] += [params[name] for name in self.names]
        return x

    def lowest(self) -> Reading:
        """The reading that the model holds to be the lowest."""
        return self._told[centre(core_of(self.study)).id]

    def is_outgrown(self) -> bool:
        """Whether exact forces have become too fine for a model on distances, or are beyond it."""
        if self.noise or not self.on_pairs:
            return False
        gradient = np.array(self.lowest().gradient)[self.free]
        error = centre_slope(core_of(self.study)) / self.width - gradient
        size = np.abs(gradient).max()
        return bool(size < FINEST or np.abs(error).max() > UNEXPLAINED * size)

    def holds(self, x: Array) -> bool:
        """Whether the search can go on from there."""
        return bool(np.abs(x - self.origin).max() < (0.5 - MARGIN) * self.width)
