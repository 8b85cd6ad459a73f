"""One minimisation: its steps, whether it has converged, and its result."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult

from kpm.integrations import stopping
from kpm.integrations.scipy.limits import Monitors
from kpm.integrations.scipy.oracle import Oracle
from kpm.study import Study
from kpm.study.internal import Array, core_of

GTOL, REGRET = 1e-5, 1e-6
"""The default `tol` of a local search: SciPy's own for a gradient, and otherwise for the regret."""

PROGRESS = 2e-3
"""Under nonlinear constraints it is this share of the progress made, which a model resolves."""

STILL = 0.02
"""It is only estimated once steps are this share of the box, since that costs more than a round."""

SETTLED = 3
"""The regret must be below `tol` at so many points in a row, since one estimate may be lucky."""

SURE = 0.9
"""With no `tol`, success is to expect this share of the way from an average point to the best."""

FLAT = 1e-3
"""Or to stand this share of the box from a gradient that is this share of the largest read."""


class Reading(NamedTuple):
    """What the functions gave at x, by name, along the free variables."""

    x: Array
    parts: dict[str, Array]


class Run:
    """A study of an oracle.

    Attributes:
        flat: The exact reading whose gradient met the tolerance, if any has.
    """

    def __init__(self, study: Study, oracle: Oracle, monitors: Monitors, tol: float | None) -> None:
        self.study, self.oracle, self.box, self.core = study, oracle, oracle.box, core_of(study)
        self.local = self.core.definition.goal == "local"
        self.by_gradient = self.local and oracle.jac is not None and not monitors.limits
        self._monitors, self._relative = monitors, tol is None and bool(monitors.limits)
        self.tol = (GTOL if self.by_gradient else REGRET) if tol is None and self.local else tol
        self.readings: list[Reading] = []
        self.flat: Reading | None = None
        self._middle: Array | None = None  # of the points whose noisy gradients met it together
        self.steps = self._settled = 0

    def step(self) -> bool:
        """Evaluate one more point, and say whether the search has converged."""
        study, box = self.study, self.box
        query = study.ask() if self.steps or not box.start else self.core.enter([box.start], None)
        self.steps += 1
        parts, limits = self.oracle.read(x := box.point(query.params)), self._monitors.read(x)
        if parts is None or limits is None:
            study.fail(query, "not finite")
            return False
        result = [*parts.values()] if len(parts) > 1 else next(iter(parts.values()))
        study.tell(query, result, readings=limits or None)
        self.readings.append(Reading(x, parts))
        if box.widens_for(x):
            study.set_bounds(box.space)
        if self.tol is None:
            return False
        if self.by_gradient:
            return self._is_flat(self.tol)
        self._settled = self._settled + 1 if self._is_near(self.tol) else 0
        return self._settled >= SETTLED

    def _is_near(self, tol: float) -> bool:
        """Whether the recommendation is within the limits, and expected to be the minimum."""
        from kpm.study.inspection import is_within_limits

        if self._relative and self._last_step() > STILL:
            return False
        best = self.study.best()
        if self._relative:
            first = dict(zip(self.box.names, self.readings[0].x[self.box.free], strict=True))
            tol = max(tol, PROGRESS * abs(self.study.compare(first, best.params).mean))
        return best.regret <= tol and is_within_limits(self.core, best.params)

    def _last_step(self) -> float:
        """The way from the latest point to the nearest earlier one, as a share of the box."""
        *earlier, last = (each.x[self.box.free] for each in self.readings)
        widths = np.ptp([*self.box.space.values()], axis=1)
        return min((np.abs((last - x) / widths).max() for x in earlier), default=np.inf)

    def _is_flat(self, tol: float) -> bool:
        readings = self.readings[not self.box.meets(self.readings[0].x) :]
        if not readings:
            return False
        noise, last = self._noise(), readings[-1]
        count = stopping.averaged(tol, noise) if np.any(noise) else 1
        slopes = np.array([self.box.projected(x, p["jac"]) for x, p in readings[-count:]])
        if np.any(noise):
            if len(slopes) == count and stopping.beyond_noise(slopes, noise).max() <= tol:
                self._middle = np.mean([each.x for each in readings[-count:]], axis=0)
            return self._middle is not None
        values = np.array([parts.get("fun", 0.0) for _, parts in readings])
        lowest = values[-1] - values.min() <= tol * max(np.ptp(values), 1)  # not a high plateau
        if lowest and np.abs(slopes).max() <= tol:
            self.flat = last
        return self.flat is not None

    def _noise(self) -> Array | float:
        """That of the gradient: as told, or else as a repeated point has shown."""
        told = self.core.definition.schema(None).noise[int(self.oracle.fun is not None)]
        if told is not None:
            return told
        first: dict[bytes, Array] = {}
        changes = []
        for x, parts in self.readings:
            if (earlier := first.setdefault(x.tobytes(), parts["jac"])) is not parts["jac"]:
                changes.append(parts["jac"] - earlier)
        if not np.any(changes):
            return 0.0
        # One repeat says little in few dimensions. The latest readings' scatter may raise it.
        noise = float(np.sqrt(np.mean(np.square(changes)) / 2))
        latest = [parts["jac"] for _, parts in self.readings[-stopping.MOST :]]
        return max(noise, float(np.median(np.abs(np.diff(latest, axis=0)))) / 2)

    def is_sure(self) -> bool:
        """Whether a global search with no tolerance has reason to think that it has succeeded."""
        from kpm.study.inspection import sureness

        best = self.study.best()
        return not best.note and sureness(self.core, {}, best) >= SURE

    def is_at_a_minimum(self) -> bool:
        """Whether a global search has at least descended to the bottom of its best basin."""
        best = self.study.best()
        if self.oracle.jac is None or best.note:
            return False
        widths, x = np.ptp([*self.box.space.values()], axis=1), self.box.point(best.params)
        slopes, moves = (
            np.abs(
                [
                    (
                        self.box.projected(at, parts["jac"]) * widths,
                        (at - x)[self.box.free] / widths,
                    )
                    for at, parts in self.readings
                ]
            )
            .max(-1)
            .T
        )
        return bool(((slopes < FLAT * slopes.max()) & (moves < FLAT)).any())

    def result(self, final: bool) -> OptimizeResult:
        """Until the `final` one, a local search gives its best point tried, which costs nothing."""
        from kpm.study.inspection import centre

        oracle, n, read = self.oracle, self.steps, self.flat
        result = OptimizeResult(x=np.full_like(self.box.low, np.nan), fun=np.nan, fun_std=np.nan)
        result.update(regret=np.inf)
        if self.readings and (final or not self.by_gradient):
            best = self.study.best()
            result.update(x=self.box.point(best.params), fun=best.mean, fun_std=best.std)
            result.update(regret=best.regret)
            if self._middle is not None:
                middle = self._middle.clip(self.box.low, self.box.high)
                params = dict(zip(self.box.names, middle[self.box.free], strict=True))
                belief = self.study.predict(params)
                result.update(x=middle, fun=float(belief.mean[0]), fun_std=float(belief.std[0]))
        elif self.readings and read is None:
            x = self.box.point(centre(self.core).params)
            read = next(each for each in self.readings if np.array_equal(each.x, x))
        if read is not None:
            result.update(x=read.x.copy(), jac=np.zeros_like(read.x))
            result.update(fun=float(read.parts.get("fun", np.nan)))
            result.update(fun_std=np.nan if np.any(self._noise()) else 0.0)
            result.jac[self.box.free] = read.parts["jac"]
        if oracle.fun is None:
            del result["fun"], result["fun_std"]
        calls = {"nfev": oracle.fun, "njev": oracle.jac, "nhev": oracle.hess}
        result.update({key: n * (f is not None) for key, f in calls.items()})
        result.update(nit=n, study=self.study)
        return result
