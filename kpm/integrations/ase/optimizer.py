"""A local study behind ASE's interface for optimisers."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import PropertyNotImplementedError
from ase.filters import OptimizableFilter
from ase.io.jsonio import write_json
from ase.optimize.optimize import DEFAULT_MAX_STEPS, OptimizableAtoms, Optimizer, RestartError

from kpm._checks import number, short
from kpm.integrations import stopping
from kpm.integrations.ase.layout import (
    MOST_ATOMS,
    SAME,
    atoms_of,
    enforce,
    moving_atoms,
    raw_gradient,
)
from kpm.integrations.ase.relaxation import Reading, Relaxation, same, wrapping
from kpm.study.internal import Array

MAXSTEP = 0.5
"""The default for `maxstep` in Å, where there are no internal coordinates to bound a step."""

ATTEMPTS = 8
"""A step halves at least so often before the calculator's failure is taken to be for good."""

REPEATABLE, DEVIATIONS = 0.1, 7.0
"""One set-up repeats a force to this share of the largest, and so many times the noise."""


class KPMin(Optimizer):
    """An ASE optimiser for costly or noisy forces. It needs no energies.

    It is a `kpm.Study` with `goal="local"`, whose model sees bonds, angles, torsions and distances,
    also under constraints and cell filters. If the calculator fails on a geometry, it steps back.
    When a run ends, `atoms` holds the recommended structure. If you then move the atoms or change
    their constraints, as in a scan, the next run builds on what was learned.

    Args:
        atoms: The `Atoms` to relax, a filter of them, or an `NEB`. Up to 666 of them may move.
        restart: A file that keeps the forces read. If it exists, the run goes on from its end,
            after one force call that tells whether the set-up is still the same.
        logfile: A file or its name, "-" for stdout, or None.
        trajectory: A trajectory or its name. It gets each step, and ends with the result.
        append_trajectory: Whether to keep its earlier frames: by default, if `restart` exists.
        maxstep: The most that an atom moves in one step, in Å. By default the model's trust
            region decides, and a band's atoms move by up to 0.5 Å.
        noise: The standard deviation of a force component in eV/Å, or None for exact forces. With
            noise, `fmax` applies to what noise cannot explain of the latest 5 to 30 forces.
        prior: A cheap calculator, such as xTB or a learned potential, as the model's mean. It is
            called some tens of times for each step. Its weight is learned, so a wrong one is
            outvoted, and the run goes on if it fails.
        **kwargs: As for every ASE optimiser, such as `loginterval`.

    Raises:
        ValueError: If `noise` or `maxstep` is not a positive number, too many atoms move, or
            `prior` is no calculator, is the atoms' own, or is given for a band.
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
        restart: str | Path | None = None,
        logfile: IO[str] | str | Path | None = "-",
        trajectory: Any = None,
        append_trajectory: bool | None = None,
        maxstep: float | None = None,
        *,
        noise: float | None = None,
        prior: Any = None,
        **kwargs: Any,
    ) -> None:
        self.noise = None if noise is None else number("noise", noise)
        subject = _unwrapped(atoms)
        usual = MAXSTEP if atoms_of(subject) is None else np.inf
        self.maxstep = usual if maxstep is None else number("maxstep", maxstep)
        self.prior = None if prior is None else _checked_prior(prior, subject)
        if (self.noise or 0) < 0 or self.maxstep <= 0:
            raise ValueError(f"noise and maxstep must be positive, not {noise} and {maxstep}")
        if not isinstance(restart, str | os.PathLike | None):
            raise ValueError(f"restart must name a file, not {restart!r}: give a noise as noise=")
        if append_trajectory is None:
            append_trajectory = restart is not None and os.path.isfile(restart)
        self._written_at: Array = np.empty(0)
        super().__init__(subject, restart, logfile, trajectory, append_trajectory, **kwargs)

    def initialize(self) -> None:
        self._begin([])
        self._left_at = self.optimizable.get_x()
        self._set_up: dict[str, Any] | None = None

    def _begin(self, readings: Iterable[Reading], first: int = 0) -> None:
        """Start a model of these readings, of which those before `first` are of earlier runs.

        Only forces that are read from now on can converge.
        """
        self._relaxation = Relaxation(self.atoms, self.noise or 0, self.prior, readings, first)
        self._gradients: list[Array] = []
        self._reach = np.inf

    def read(self) -> None:
        """Take up the run in the `restart` file, unless the atoms stand where it never was."""
        stored = self.load()
        self.initialize()
        if not isinstance(stored, dict) or stored.get("optimizer") != "KPMin":
            raise RestartError(f"{self.restart} was not written by KPMin: name another file")
        if stored["numbers"] != self._numbers() or len(stored["rest"]) != self.optimizable.ndofs():
            raise RestartError(f"{self.restart} is of other atoms: delete it, or name another")
        subject: Any = self.atoms
        cell = np.array(getattr(subject, "orig_cell", []))
        if filtered := stored["orig_cell"] is not None and cell.size > 0:
            subject.orig_cell = np.array(stored["orig_cell"])
        readings = [Reading(r[0], r[1], r[-1]) for r in stored["readings"] if r[1] is not None]
        for x in [stored["rest"], *(each.x for each in readings)]:
            if (shift := wrapping(self.atoms, x, self.optimizable.get_x())) is not None:
                moved = [each._replace(x=each.x + shift) for each in readings]
                self._begin(moved, stored.get("first", 0))
                self._move(stored["rest"] + shift)
                return
        if filtered:
            subject.orig_cell = cell

    def _replay_trajectory(self, images: Iterable[Atoms]) -> None:
        if not isinstance(self.atoms, Atoms):
            raise ValueError("a trajectory holds no forces on a cell: with a filter, use restart=")
        self._begin(
            Reading(each.positions.ravel(), -each.get_forces().ravel(), raw_gradient(each, each))
            for each in images
        )
        self._left_at = self.optimizable.get_x()
        if not any(same(each.x, self._left_at) for each in self._relaxation.readings):
            self._take(self._read())

    def irun(self, fmax: float = 0.05, steps: int = DEFAULT_MAX_STEPS) -> Iterator[bool]:  # type: ignore[override]
        """As `run`, but it yields after each step whether the forces have converged."""
        return self._steps(super().irun(fmax, steps))

    def run(self, fmax: float = 0.05, steps: int = DEFAULT_MAX_STEPS) -> bool:  # type: ignore[override]
        """Take up to `steps` steps, each of one force call, until no force exceeds `fmax` eV/Å.

        If the result is not the last geometry, a trajectory or an observer costs one more call.

        Returns:
            Whether the forces have converged.

        Raises:
            RuntimeError: If the calculator fails at ever shorter steps.
        """
        return [*self.irun(fmax, steps)][-1]

    def _steps(self, steps: Iterator[bool]) -> Iterator[bool]:
        self._look(resuming=True)
        for converged in steps:
            if converged or self.nsteps >= self.max_steps:
                self._finish(bool(converged))
            yield bool(converged)

    def _finish(self, converged: bool) -> None:
        """Leave the atoms at the recommended structure, and end the trajectory with it."""
        x = here = self.optimizable.get_x()
        relaxation = self._relaxation
        if len(relaxation.readings) > relaxation.first + 1 and same(here, self._left_at):
            if self.noise:
                x, regret = relaxation.search.best()
                self.logfile.write(f"KPMin: expected {regret:.2g} eV above the minimum\n")
            elif not converged:
                x = relaxation.search.lowest()
        if not np.array_equal(x, here):
            self._move(x)
            self._save()
            if self.observers:
                self.nsteps += 1
                self.log(self._read().gradient)
                self.call_observers()
        written = np.array_equal(self._written_at, self.optimizable.get_x())
        if self.trajectory is not None and not written:
            self._traj_write_image({})

    def _traj_write_image(self, description: dict[str, Any]) -> None:
        super()._traj_write_image(description)
        self._written_at = self.optimizable.get_x()

    def log(self, gradient: Any) -> None:
        """Write a step's line, which has no energy if the calculator gives none."""
        try:
            super().log(gradient)
        except PropertyNotImplementedError:
            fmax = self.optimizable.gradient_norm(gradient)
            self.logfile.write(f"KPMin:  {self.nsteps:3d}  fmax {fmax:.6f}\n")

    @property
    def regret(self) -> float:
        """By how many eV the recommended structure is expected to lie above the minimum."""
        return self._relaxation.search.best()[1] if self._relaxation.readings else np.inf

    def step(self) -> None:
        """Move to the next geometry at which the calculator works, and read its forces."""
        self._look(resuming=False)
        start = self._left_at
        move = self._relaxation.search.ask() - start
        length = float(self.optimizable.gradient_norm(move)) or SAME
        reach = min(length, self.maxstep, self._reach)
        for attempt in range(ATTEMPTS):
            x = start + move * reach / length / 2**attempt
            try:
                self._move(x)
                reading = self._read()
            except Exception as error:  # each calculator has errors of its own
                failure = error
                self._move(start)
                self.logfile.write(f"KPMin: stepping back from {error!r}\n")
            else:
                self._reach = reach / 2**attempt if attempt else 2 * self._reach
                self._take(reading)
                return
        raise RuntimeError(f"the calculator failed at {ATTEMPTS} geometries in a row") from failure

    def gradient_converged(self, gradient: Array) -> bool:
        """Whether no force exceeds `fmax`. Noisy ones are judged together, by the latest few."""
        if self.noise:
            excess = (np.abs(gradient) - DEVIATIONS * self.noise).clip(0)
            latest = self._gradients or [gradient]
            gradient = np.maximum(excess, stopping.beyond_noise(latest, self.noise, self.fmax or 0))
        return bool(super().gradient_converged(gradient))

    def _look(self, resuming: bool) -> None:
        """Read the forces here, and keep the earlier readings only if they are of this set-up.

        A changed calculator, cell or pressure shows in the forces at a known geometry. Where the
        atoms have been moved, the settings are compared instead.
        """
        if resuming and (atoms := atoms_of(self.atoms)) is not None:
            enforce(atoms)
        readings, first = self._relaxation.readings, self._relaxation.first
        shift = wrapping(self.atoms, self._left_at, here := self.optimizable.get_x())
        before, self._set_up, self._left_at = self._set_up, _set_up(self.atoms), here
        if shift is None:
            readings = readings if before is not None and before == self._set_up else []
            self._begin(readings, first := len(readings))
        elif shift.any():
            self._begin(readings := [r._replace(x=r.x + shift) for r in readings], first)
        known = [each for each in readings[first:] if same(each.x, here)][-1:]
        if not known and (known := readings[first:][-1:]):
            self._move(known[0].x)
        reading = self._read()
        if known:
            pairs = zip(reading[1:], known[0][1:], strict=True)
            change, raw_change = (np.abs(new - old).max() for new, old in pairs)
            allowed = REPEATABLE * np.abs(known[0].gradient).max() + SAME
            allowed += DEVIATIONS * (self.noise or 0)
            if raw_change > allowed or not same(reading.x, known[0].x):
                self.logfile.write(
                    "KPMin: the forces here have changed, so the model starts anew\n"
                )
                self._begin([])
            elif change > allowed:  # the constraints have changed, and nothing else
                self._begin(readings, len(readings))
            elif not resuming:
                return
            elif change <= SAME:  # constraints that do not act here may have changed
                gradients = self._gradients
                self._begin(readings, first)
                self._gradients = gradients
                return
            else:
                self._begin([r for r in readings if self.noise or r is not known[0]], first)
        self._take(reading)

    def _read(self) -> Reading:
        gradient, atoms = self.optimizable.get_gradient(), atoms_of(self.atoms)
        raw = (
            gradient if atoms is None or not atoms.constraints else raw_gradient(self.atoms, atoms)
        )
        if not np.isfinite([gradient, raw]).all():
            raise ValueError("the calculator gave forces that are not finite")
        return Reading(self.optimizable.get_x(), gradient, raw)

    def _take(self, reading: Reading) -> None:
        self._relaxation.readings.append(reading)
        self._gradients.append(np.array(reading.gradient))
        self._save()

    def _move(self, x: Array) -> None:
        if not np.array_equal(x, self.optimizable.get_x()):
            self.optimizable.set_x(x.copy())
        self._left_at = self.optimizable.get_x()

    def _numbers(self) -> str:
        return " ".join(str(image.symbols) for image in self.optimizable.iterimages())

    def _save(self) -> None:
        """Replace the file by a rename, so that a kill leaves the old one or the new one.

        Failed calls are left out, since their cause may be gone when the run is resumed.
        """
        if self.restart is None or self.comm.rank:
            return
        cell = getattr(self.atoms, "orig_cell", None)
        stored = {
            "optimizer": "KPMin",
            "numbers": self._numbers(),
            "orig_cell": None if cell is None else np.array(cell),
            "readings": [list(each) for each in self._relaxation.readings],
            "first": self._relaxation.first,
            "rest": self._left_at,
        }
        with open(draft := f"{self.restart}.new", "w", encoding="utf-8") as file:
            write_json(file, stored)
        os.replace(draft, self.restart)


def _set_up(subject: Any) -> dict[str, Any] | None:
    """All but the geometry that decides the raw forces, as far as it can be seen without a call."""
    if (atoms := atoms_of(subject)) is None:
        return None
    restraints = [c for c in atoms.constraints if hasattr(c, "adjust_potential_energy")]
    arrays = {name: each for name, each in atoms.arrays.items() if name != "positions"}
    cell = getattr(subject, "orig_cell", getattr(subject, "origcell", atoms.cell))
    settings = getattr(atoms.calc, "parameters", None), [vars(each) for each in restraints]
    return {
        "calculator": atoms.calc,
        "settings": repr((settings, getattr(subject, "scalar_pressure", 0))),
        "arrays": [each.tobytes() for each in (np.array(cell), atoms.pbc, *arrays.values())],
    }


def _checked_prior(prior: Any, subject: Any) -> Any:
    if not all(hasattr(prior, name) for name in ("get_forces", "get_potential_energy")):
        raise ValueError(f"prior must be an ASE calculator, not {short(prior)}")
    if (atoms := atoms_of(subject)) is None:
        raise ValueError("prior= needs the energy of one structure: leave it out for a band")
    if prior is atoms.calc:
        raise ValueError("prior is the atoms' own calculator: give a cheaper one")
    return prior


def _unwrapped(given: Any) -> Any:
    """The atoms or the filter that `BasinHopping` and the like have wrapped, if few enough move."""
    subject = given.atoms if type(given) is OptimizableAtoms else given
    subject = subject.filterobj if type(subject) is OptimizableFilter else subject
    if isinstance(subject, Atoms):
        moving = len(moving_atoms(subject))
    else:
        moving = subject.__ase_optimizable__().ndofs() // 3
    if moving > MOST_ATOMS:
        raise ValueError(
            f"KPMin can move up to {MOST_ATOMS} atoms, not {moving}: hold the others with "
            "FixAtoms, or use ASE's LBFGS"
        )
    return subject
