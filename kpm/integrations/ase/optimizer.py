"""A local study behind ASE's interface for optimisers."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import PropertyNotImplementedError
from ase.io.jsonio import write_json
from ase.optimize.optimize import DEFAULT_MAX_STEPS, Optimizer, RestartError
from ase.utils.abc import Optimizable

from kpm._checks import number
from kpm.integrations import stopping
from kpm.integrations.ase.frame import Frame, Reading
from kpm.study.internal import Array

MAXSTEP = 0.5
"""The default for `maxstep`, in Å. The size of the atoms usually sets a lower limit."""

ATTEMPTS = 8
"""A step halves at least so often before the calculator's failure is taken to be for good."""

SAME = 1e-6
"""Coordinates within this many Å are one geometry, which a text file has rounded."""

KEPT = 10
"""A new frame is told so many of the latest readings."""


class KPMin(Optimizer):
    """An ASE optimiser for costly or noisy forces. It needs no energies.

    It is a `kpm.Study` with `goal="local"`, whose kernel sees the inverse distances between atoms
    and the angles between bonds. If the calculator fails on a geometry, it steps back. When a run
    ends, `atoms` holds the recommended structure.

    Args:
        atoms: The `Atoms` to relax, or a filter of them. Up to 666 of them may move.
        noise: The standard deviation of a force component in eV/Å, or None for exact forces. With
            noise, `fmax` applies to what noise cannot explain of the latest 5 to 30 forces.
        logfile: A file or its name, "-" for stdout, or None.
        trajectory: A trajectory or its name, which gets each step.
        restart: A file that keeps every force call. If it exists, the run goes on from its end.
        maxstep: The most that an atom moves in one step, 0.5 Å by default.
        **kwargs: As for every ASE optimiser, such as `append_trajectory` and `loginterval`.

    Raises:
        ValueError: If `noise` or `maxstep` is not a positive number.
        RestartError: If the `restart` file is not KPMin's, or is of other atoms.

    Examples:
        >>> from ase.calculators.emt import EMT
        >>> from ase.cluster import Icosahedron
        >>> from kpm.integrations.ase import KPMin
        >>> atoms = Icosahedron("Cu", 2)
        >>> atoms.calc = EMT()
        >>> KPMin(atoms, logfile=None).run(fmax=0.01, steps=20)
        True
    """

    def __init__(
        self,
        atoms: Atoms,
        noise: float | None = None,
        logfile: IO[str] | str | Path | None = "-",
        trajectory: Any = None,
        restart: str | Path | None = None,
        *,
        maxstep: float | None = None,
        **kwargs: Any,
    ) -> None:
        self.noise = None if noise is None else number("noise", noise)
        self.maxstep = MAXSTEP if maxstep is None else number("maxstep", maxstep)
        if (self.noise or 0) < 0 or self.maxstep <= 0:
            raise ValueError(f"noise and maxstep must be positive, not {noise} and {maxstep}")
        super().__init__(atoms, restart, logfile, trajectory, **kwargs)

    def initialize(self) -> None:
        self.optimizable = _Recalling(self.atoms.__ase_optimizable__())
        self._forget()

    def _forget(self) -> None:
        self._readings: list[Reading] = []
        self._frame: Frame | None = None
        self._left_at: Array | None = None
        self._plain = False

    def read(self) -> None:
        """Take up the run in the `restart` file, unless the atoms stand where it never was."""
        stored = self.load()
        self.initialize()
        if not isinstance(stored, dict) or stored.get("optimizer") != "KPMin":
            raise RestartError(f"{self.restart} was not written by KPMin: name another file")
        if stored["numbers"] != self._numbers() or len(stored["rest"]) != self.optimizable.ndofs():
            raise RestartError(f"{self.restart} is of other atoms: delete it, or name another")
        if stored["orig_cell"] is not None and hasattr(self.atoms, "orig_cell"):
            self.atoms.orig_cell = np.array(stored["orig_cell"])
        readings, here = [Reading(*each) for each in stored["readings"]], self.optimizable.get_x()
        if any(_same(here, x) for x in [stored["rest"], *(each.x for each in readings)]):
            for reading in readings:
                self._take(reading)
            self._rest(self._worked[-1])

    def _replay_trajectory(self, images: Iterable[Atoms]) -> None:
        if not isinstance(self.atoms, Atoms):
            raise ValueError("a trajectory holds no forces on a cell: with a filter, use restart=")
        self._forget()
        for image in images:
            self._take(Reading(image.positions.ravel(), -image.get_forces().ravel(), np.nan))
        self._left_at = self.optimizable.get_x()

    def irun(self, fmax: float = 0.05, steps: int = DEFAULT_MAX_STEPS) -> Iterator[bool]:  # type: ignore[override]
        """As `run`, but it yields after each step whether the forces have converged."""
        return self._ending(super().irun(fmax, steps))

    def run(self, fmax: float = 0.05, steps: int = DEFAULT_MAX_STEPS) -> bool:  # type: ignore[override]
        """Take up to `steps` steps, each of one force call, until no force passes `fmax` eV/Å.

        Returns:
            Whether the forces have converged.

        Raises:
            RuntimeError: If the calculator fails at ever shorter steps.
        """
        return [*self.irun(fmax, steps)][-1]

    def _ending(self, steps: Iterator[bool]) -> Iterator[bool]:
        self._look()
        for converged in steps:
            yield bool(converged)
        assert self._frame is not None
        if len(self._worked) < 2 or not _same(self.optimizable.get_x(), self._left_at):
            return
        if self.noise:
            best = self._frame.best()
            self._move(self._frame.point(best.params))
            self.logfile.write(f"KPMin: expected {best.regret:.2g} eV above the minimum\n")
            self._save()
        elif not converged and (lowest := self._frame.lowest()) is not self._readings[-1]:
            self._rest(lowest)

    @property
    def regret(self) -> float:
        """By how many eV the recommended structure is expected to lie above the minimum."""
        return np.inf if self._frame is None else self._frame.best().regret

    def step(self) -> None:
        """Move to the next geometry at which the calculator works, and read its forces."""
        self._look()
        last = self._read()
        for _ in range(ATTEMPTS):
            assert self._frame is not None
            x = self._frame.ask()
            longest = max(self.optimizable.gradient_norm(x - last.x), self.maxstep)
            x = last.x + (x - last.x) * (self.maxstep / longest)
            try:
                self._move(x)
                reading = self._read()
            except Exception as error:  # each calculator has errors of its own
                failure = error
                self.logfile.write(f"KPMin: stepping back from {error!r}\n")
                self._take(Reading(x, None, np.nan))
                self._rest(last)
                self._save()
            else:
                self._take(reading)
                self._save()
                return
        raise RuntimeError(f"the calculator failed at {ATTEMPTS} geometries in a row") from failure

    def gradient_converged(self, gradient: Array) -> bool:
        """Whether no force passes `fmax`. Noisy ones are judged together, by the latest few."""
        if not self.noise:
            return bool(super().gradient_converged(gradient))
        count = stopping.averaged(self.fmax or 0.0, self.noise)
        latest = np.array([each.gradient for each in self._worked[-count:]])
        return len(latest) == count and bool(
            super().gradient_converged(stopping.beyond_noise(latest, self.noise))
        )

    @property
    def _worked(self) -> list[Reading]:
        return [each for each in self._readings if each.gradient is not None]

    def _look(self) -> None:
        """Take in the forces here. If another has changed the atoms, the past is of no use."""
        reading = self._read()
        if not _same(reading.x, self._left_at):
            self._forget()
        elif self._worked and _same(reading.x, (last := self._worked[-1]).x):
            if self.noise or _same(reading.gradient, last.gradient):
                return
            self._forget()
        elif any(reading.gradient is each.gradient for each in self._readings):
            return
        self._left_at = reading.x
        self._take(reading)
        self._save()

    def _read(self) -> Reading:
        gradient = self.optimizable.get_gradient()
        if not np.isfinite(gradient).all():
            raise ValueError("the calculator gave forces that are not finite")
        return Reading(self.optimizable.get_x(), gradient, self.optimizable.get_value())

    def _take(self, reading: Reading) -> None:
        """The model is refitted at each reading, so that a replay ends as the run did."""
        frame, earlier = self._frame, self._worked[-KEPT:]
        self._readings.append(reading)
        if frame is not None and (reading.gradient is None or frame.holds(reading.x)):
            frame.ask()
            frame.tell(reading)
            if reading.gradient is None or not frame.is_outgrown():
                return
            self._plain = True
        self._frame = Frame(self.atoms, reading, self.noise, self.maxstep, self._plain)
        for each in earlier:
            self._frame.tell(each)

    def _move(self, x: Array) -> None:
        self.optimizable.set_x(x)
        self._left_at = self.optimizable.get_x()

    def _rest(self, reading: Reading) -> None:
        """Go back to a geometry whose forces are known."""
        if not np.array_equal(self.optimizable.get_x(), reading.x):
            self.optimizable.set_x(reading.x)
        self._left_at = self.optimizable.get_x()
        self.optimizable.known = reading._replace(x=self._left_at)

    def _numbers(self) -> str:
        return " ".join(str(image.symbols) for image in self.optimizable.iterimages())

    def _save(self) -> None:
        """By a rename, so that a kill leaves the old file or the new one."""
        if self.restart is None or self.comm.rank:
            return
        cell = getattr(self.atoms, "orig_cell", None)
        stored = {
            "optimizer": "KPMin",
            "numbers": self._numbers(),
            "orig_cell": None if cell is None else np.array(cell),
            "readings": [list(each) for each in self._readings],
            "rest": self._left_at,
        }
        with open(draft := f"{self.restart}.new", "w", encoding="utf-8") as file:
            write_json(file, stored)
        os.replace(draft, self.restart)


class _Recalling(Optimizable):
    """Spares the calculator a `known` reading, and gives NaN for an energy that it lacks."""

    def __init__(self, inner: Optimizable) -> None:
        self.inner = inner
        self.known: Reading | None = None

    def _recalled(self) -> Reading | None:
        return self.known if self.known and np.array_equal(self.known.x, self.get_x()) else None

    def get_gradient(self) -> Array:
        gradient = known.gradient if (known := self._recalled()) else None
        return self.inner.get_gradient() if gradient is None else gradient

    def get_value(self) -> float:
        try:
            return known.energy if (known := self._recalled()) else float(self.inner.get_value())
        except PropertyNotImplementedError:
            return np.nan

    def get_x(self) -> Array:
        return np.array(self.inner.get_x(), dtype=float)

    def set_x(self, x: Array) -> None:
        self.known = None
        self.inner.set_x(x.copy())

    def ndofs(self) -> int:
        return self.inner.ndofs()

    def iterimages(self) -> Iterator[Atoms]:
        return self.inner.iterimages()

    def converged(self, gradient: Array, fmax: float) -> bool:
        return self.inner.converged(gradient, fmax)

    def gradient_norm(self, gradient: Array) -> float:
        return self.inner.gradient_norm(gradient)


def _same(a: Array | None, b: Array | None) -> bool:
    return a is not None and b is not None and np.allclose(a, b, 0, SAME)
