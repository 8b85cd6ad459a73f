"""The surrogate of a study with screens: a beam while they show one, and else another model."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from kpm.acquisition.belief import Belief
from kpm.models import FunctionalGP
from kpm.space.parameters import Array
from kpm.space.space import Params
from kpm.surrogates.beam.aim import Draws, Game
from kpm.surrogates.beam.beam import Beam
from kpm.surrogates.beam.crosscheck import Crosschecked, missed_beam
from kpm.surrogates.beam.rig import rig_of
from kpm.surrogates.beam.tracker import Tracker
from kpm.surrogates.dataset import Dataset
from kpm.surrogates.diagnostics import FAR_OFF
from kpm.surrogates.fit import Fit, Member, Occasion, Sets, State, Surrogate
from kpm.surrogates.setup import Setup

VAGUE = 0.25
"""A map whose entries may err by more than this, on the unit cube, is said to be unsettled."""


@dataclass(frozen=True, eq=False)
class Screens(Surrogate):
    """The beam that a `tracker` follows or, without one or while it sees no beam, `otherwise`."""

    otherwise: Surrogate
    tracker: Tracker | None

    @classmethod
    def about(cls, model: Surrogate, setup: Setup, obstacle: str, reasons: list[str]) -> Surrogate:
        """`model`, within one of these if the study has screens. `obstacle` is what a beam would
        need of the study's other parts, or ""."""
        if all(kind.offsets is None for kind in setup.task.kinds.values()):
            return model
        rig, lack = rig_of(setup.task, set(setup.value_fields), obstacle)
        if rig is None:
            reasons.append(f"Offsets are taken as they are. To follow a beam, it needs {lack}.")
        return cls(model, None if rig is None else Tracker(setup.task, rig))

    def check(self, setup: Setup) -> None:
        self.otherwise.check(setup)

    def describe(self) -> str:
        beam = "a spot's place, widths and height, while the images show one; else "
        return (beam if self.tracker else "") + self.otherwise.describe()

    def restore(self, data: Dataset, state: State) -> Fit:
        return self._fit(data, state, self.otherwise.restore)

    def fit(self, data: Dataset, state: State) -> Fit:
        return self._fit(data, state, self.otherwise.fit)

    def _fit(self, data: Dataset, state: State, other: Callable[[Dataset, State], Fit]) -> Fit:
        beam, kept = None, None
        if self.tracker:
            beam, kept = self.tracker.track(data.results, state)
            state = state and state.get("otherwise")
        if beam:
            plain = cache(lambda: self.otherwise.fit(data, None))
            return BeamFit(beam, data, plain, Occasion({}, {})).with_state(kept)
        fit = (other if state else self.otherwise.fit)(data, state)
        state = kept | {"otherwise": fit.state} if kept else fit.state
        return Crosschecked(data, state, None, lambda: fit)


@dataclass(eq=False)
class BeamFit(Member):
    """The posterior of a beam. The Gaussian process `other` is only fitted for `Study.model`."""

    beam: Beam
    data: Dataset
    other: Callable[[], Fit]
    occasion: Occasion
    rng: np.random.Generator | None = None

    def __post_init__(self) -> None:
        beam, views = self.beam, self.beam.rig.views
        images = sum(each.feedback in views for each in self.data.results)
        unchecked = bool(beam.scaled) and images < 2 * len(views)  # its meter confirms no offsets
        self.untested = unchecked or not beam.scales.found
        self.unit = beam.scales.units[beam.scaled]

    @cached_property
    def _draws(self) -> Draws:
        return Draws(self.beam, self.data, self.occasion, self.rng or np.random.default_rng(0))

    def members(self, context: Params) -> Iterator[BeamFit]:
        yield replace(self, occasion=Occasion(context, {}), rng=None)

    def draw(self, rng: np.random.Generator, occasion: Occasion) -> BeamFit:
        return replace(self, occasion=occasion, rng=rng)

    def _values(self, x: Array) -> Array:
        return self.data.setup.sign * self.beam.values(x, self.data.setup.space)

    def posterior(self, x: Array) -> tuple[Array, Array]:
        values = self._values(x.reshape(-1, x.shape[-1])).reshape(-1, *x.shape[:2])
        away = values - (mean := values.mean(0))
        return mean, np.einsum("snp,snq->npq", away, away) / len(away)

    def sample(self, x: Array, count: int, rng: np.random.Generator) -> Array:
        return np.resize(self._values(x), (count, len(x)))

    def mean(self, x: Array) -> Array:
        return self._draws.weight @ self._draws.rewards(x)

    def leads(self, x: Array) -> tuple[Array, Array]:
        """A meter tells most on the flanks, where no gain is expected, so all count alike."""
        return np.zeros(len(x)), np.ones(len(x))

    def proposals(self, climb: Callable[[], Array], rng: np.random.Generator) -> Array:
        return self._draws.proposals()

    def belief(self, contenders: Array, sets: Sets) -> Belief:
        return Game(self._draws, contenders, sets, self.untested, self.downtime(contenders))

    def to_model(self, value: Array) -> Array:
        return super().to_model(value) - self.beam.scales.floors[self.beam.scaled] / self.unit

    @property
    def ready(self) -> bool:
        """It has a prior to go on, and needs only to be taken to the start."""
        return self.data.told > 0 or self.data.setup.task.start is None

    @property
    def model(self) -> FunctionalGP:
        return self.other().model

    def notes(self, point: Array) -> Iterator[str]:
        clock, times = self.beam.rig.clock or "", self.data.setup.space.times(point[None])
        if not self.beam.scales.found and (missed := missed_beam(self.data)):
            return iter([missed])
        draws = next(self.members({} if times is None else {clock: float(times[0])}))._draws
        earned, most = draws.weight @ np.c_[draws.rewards(point[None]), draws.tops]
        return self.beam.notes(1 - earned / max(most, earned, 1e-100))

    def surprise(self, kind: str, x: Array, readings: list[Array]) -> str:
        sign, scaled = self.data.setup.sign, self.beam.scaled * (kind not in self.beam.rig.views)
        floor, unit = self.beam.scales.floors[scaled], self.beam.scales.units[scaled]
        told = np.concatenate([[floor], *(sign * each for each in readings)])
        worst = told[np.nanargmax(np.abs(told - floor))]
        if not self.beam.scales.found or abs(worst - floor) <= FAR_OFF * unit:
            return ""
        return f"{kind} is {sign * worst:.6g}, where the peak is {sign * (floor + unit):.3g}."

    def calibration(self) -> tuple[dict[str, Array], str]:
        """Aligning may need only a part of a map, so the rest can be little more than a guess."""
        rig, unknowns = self.beam.rig, self.beam.belief.draw(128, np.random.default_rng(0))[0]
        maps = {name: self.beam.map(name) for name in rig.views}
        true = rig.responses(unknowns)
        errors = {name: np.abs(rig.map(name, true) - maps[name]).max((1, 2)) for name in maps}
        names = ", ".join(repr(name) for name in maps if np.quantile(errors[name], 0.9) > VAGUE)
        doubt = names and (
            f"The map of {names} is not settled, and may be far off. "
            "Add an image that shows the beam after moving each knob."
        )
        return maps, doubt

    def describe(self) -> str:
        return "the beam"
