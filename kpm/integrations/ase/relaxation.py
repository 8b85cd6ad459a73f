"""The force calls of one relaxation, and the model that follows them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from ase import Atoms
from ase.cell import Cell
from ase.filters import UnitCellFilter

from kpm.integrations.ase.frame import Frame, Reading
from kpm.study.internal import Array

SAME = 1e-6
"""Coordinates within this many Å are one geometry, which a text file has rounded."""

KEPT = 10
"""A new frame is told so many of the latest readings."""


class Relaxation:
    """The readings of `subject` under one set-up. Append to `readings`, and the model follows."""

    def __init__(
        self, subject: Any, noise: float | None, maxstep: float, readings: Iterable[Reading] = ()
    ) -> None:
        self.readings = list(readings)
        self._subject, self._options = subject, (noise, maxstep)
        self._frame: Frame | None = None
        self._told, self._plain = 0, False

    @property
    def worked(self) -> list[Reading]:
        """The readings at which the calculator gave forces."""
        return [each for each in self.readings if each.gradient is not None]

    @property
    def frame(self) -> Frame:
        """The model. It is refitted at each reading, so that a replay ends as the run did."""
        while self._told < len(self.readings):
            self._tell(self.readings[self._told])
            self._told += 1
        assert self._frame is not None
        return self._frame

    def _tell(self, reading: Reading) -> None:
        frame = self._frame
        if frame is not None and (reading.gradient is None or frame.holds(reading.x)):
            frame.ask()
            frame.tell(reading)
            if reading.gradient is None or not frame.is_outgrown():
                return
            self._plain = True
        self._frame = Frame(self._subject, reading, *self._options, self._plain)
        for each in [r for r in self.readings[: self._told] if r.gradient is not None][-KEPT:]:
            self._frame.tell(each)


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
