"""The force calls of one set-up, and the local study that follows them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms
from ase.cell import Cell
from ase.filters import UnitCellFilter

from kpm.integrations.ase.layout import SAME, Layout, atoms_of
from kpm.integrations.ase.model import BOX, Landscape, Structure
from kpm.study import Gradient, Study
from kpm.study.inspection import centre
from kpm.study.internal import Array, Params, core_of

KEPT = 48
"""So many readings of earlier runs are kept."""

WIDTH, MARGIN, CARRIED = 2.5, 0.05, 10
"""A band's box is so many Å wide. Within this share of it from a wall, a new one is told so many of
the latest readings."""


class Reading(NamedTuple):
    """One call of the calculator: the gradient under the constraints, and the `raw` one."""

    x: Array
    gradient: Array
    raw: Array


class Relaxation:
    """Readings of `subject`. Append to `readings`, and the study follows.

    Those before position `first` are of earlier runs, from other starts or under other constraints.
    """

    def __init__(
        self, subject: Any, noise: float, prior: Any, readings: Iterable[Reading], first: int
    ) -> None:
        self.readings, self.first = list(readings)[max(first - KEPT, 0) :], min(first, KEPT)
        self._subject, self._noise, self._prior, self._told = subject, noise, prior, 0

    @cached_property
    def _search(self) -> _Energy | _Forces:
        if (atoms := atoms_of(self._subject)) is None:
            return _Forces(self.readings[self.first].x, self._noise)
        present, earlier = self.readings[self.first :], self.readings[: self.first]
        layout = Layout(self._subject, atoms, [each.x for each in [present[0], *earlier]])
        earlier = [r for r in earlier if same(layout.geometry(layout.coordinates(r.x)), r.x)]
        return _Energy(layout, self._noise, self._prior, earlier)

    @property
    def search(self) -> _Energy | _Forces:
        """The study, told every reading."""
        for reading in self.readings[self.first + self._told :]:
            self._search.tell(reading)
            self._told += 1
        return self._search


class _Energy:
    """A study of one structure's energy, under a model on its internal coordinates."""

    def __init__(self, layout: Layout, noise: float, prior: Any, earlier: list[Reading]) -> None:
        self._layout, self._prior, self._told = layout, prior, list[Reading]()
        self._names = [f"u{i}" for i in range(layout.width)]
        self._study = Study(
            dict.fromkeys(self._names, (-BOX / 2, BOX / 2)), Gradient(), maximize=False,
            goal="local", model=Structure(layout, noise, len(earlier)), seed=0,
            prior=None if prior is None else self._cheap,
        )  # fmt: skip
        for reading in earlier:
            self.tell(reading)

    def _cheap(self, params: Params) -> tuple[float, Array]:
        return self._layout.read(self._prior, np.array([params[name] for name in self._names]))

    def tell(self, reading: Reading) -> None:
        u = self._layout.coordinates(reading.x).tolist()
        self._study.add(dict(zip(self._names, u, strict=True)), self._layout.slope(reading.raw))
        self._told.append(reading)

    def ask(self) -> Array:
        """The next geometry."""
        self._study.retract(query := self._study.ask())
        return self._layout.geometry(np.array([query.params[name] for name in self._names]))

    def best(self) -> tuple[Array, float]:
        """The recommended geometry, and its expected energy above the minimum."""
        with core_of(self._study).fitted({}) as now:
            assert isinstance(now.fit, Landscape)
            return self._layout.geometry(now.fit.minimum), now.fit.regret()

    def lowest(self) -> Array:
        """The geometry of the reading that the model holds to be the lowest."""
        with core_of(self._study).fitted({}) as now:
            assert isinstance(now.fit, Landscape)
            return self._told[now.fit.incumbent].x


class _Forces:
    """A study of forces that are no structure's gradient, such as a band's, under kpm's own local
    model. It is refitted at each reading, so that a replay ends as the run did."""

    def __init__(self, origin: Array, noise: float) -> None:
        self._names, self._noise = [f"x{i}" for i in range(len(origin))], noise
        self._told: list[Reading] = []
        self._begin(origin)

    def _begin(self, origin: Array) -> None:
        self._origin = origin
        self._query: Any = None
        self._study = Study(
            dict.fromkeys(self._names, (-WIDTH / 2, WIDTH / 2)), Gradient(noise=self._noise),
            maximize=False, goal="local", seed=0,
        )  # fmt: skip

    def tell(self, reading: Reading) -> None:
        if np.abs(reading.x - self._origin).max() > (0.5 - MARGIN) * WIDTH:
            self._begin(reading.x)
            for each in [reading, *self._told[-CARRIED:]]:
                self._add(each)
        else:
            if self._told:
                self.ask()
                self._study.retract(self._query)
            self._add(reading)
        self._told.append(reading)

    def _add(self, reading: Reading) -> None:
        moves, self._query = (reading.x - self._origin).tolist(), None
        self._study.add(dict(zip(self._names, moves, strict=True)), reading.gradient)

    def _geometry(self, params: Params) -> Array:
        return self._origin + np.array([params[name] for name in self._names])

    def ask(self) -> Array:
        self._query = self._query or self._study.ask()
        return self._geometry(self._query.params)

    def best(self) -> tuple[Array, float]:
        best = self._study.best()
        return self._geometry(best.params), best.regret

    def lowest(self) -> Array:
        x = self._geometry(centre(core_of(self._study)).params)
        return min((each.x for each in self._told), key=lambda each: np.abs(each - x).max())


def same(a: Array, b: Array) -> bool:
    """Whether two geometries are one."""
    return np.allclose(a, b, 0, SAME)


def wrapping(subject: Any, old: Array, new: Array) -> Array | None:
    """The lattice translations that carry one geometry to the other, or None if none do."""
    moves = (new - old).reshape(-1, 3)
    shift = np.zeros_like(moves)
    if isinstance(subject, Atoms | UnitCellFilter):
        atoms = subject if isinstance(subject, Atoms) else subject.atoms
        cell = Cell.new(getattr(subject, "orig_cell", atoms.cell)).complete()
        shift[: len(atoms)] = cell.scaled_positions(moves[: len(atoms)]).round() * atoms.pbc @ cell
    return shift.ravel() if same(moves, shift) else None
