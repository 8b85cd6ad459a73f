"""One minimisation: its steps, whether it has converged, and its result."""

from __future__ import annotations

import numpy as np
from scipy.optimize import OptimizeResult

from kpm.integrations import stopping
from kpm.integrations.scipy.box import as_slsqp
from kpm.integrations.scipy.limits import Monitors
from kpm.integrations.scipy.oracle import Oracle
from kpm.integrations.stopping import NEAR, Optimality, Reading
from kpm.study import Study
from kpm.study.internal import Array, core_of

LOCAL, ROUGH = 1e-6, 1e-2
"""Without a gradient test, the default `tol` is a share of the mean value's height above the
lowest: the first for a local search, and the second for a global one or under measured limits."""

SETTLED = 3
"""The regret must be below `tol` at so many points in a row, since one estimate may be lucky."""


class Run:
    """A study of an oracle.

    Attributes:
        minimum: The reading that was found to be a minimum. With noise, only its `x` is known.
    """

    def __init__(self, study: Study, oracle: Oracle, monitors: Monitors, tol: float | None) -> None:
        self.study, self.oracle, self.box, self.core = study, oracle, oracle.box, core_of(study)
        self.local, self.tol = self.core.goal.local, tol
        self.readings: list[Reading] = []
        self.minimum: Reading | None = None
        self.steps = self._settled = 0
        self._monitors, self._next = monitors, self.box.start

    @property
    def by_gradient(self) -> bool:
        """Whether the readings can show that a point is stationary."""
        limits = self._monitors.limits
        exact = all(limit.with_gradient for limit in limits) and not np.any(self._noise())
        return self.oracle.jac is not None and (exact or not limits)

    def step(self) -> bool:
        """Evaluate one more point, and say whether the search has converged."""
        study, box = self.study, self.box
        query = self.core.enter([self._next], None) if self._next else study.ask()
        self.steps, self._next = self.steps + 1, None
        parts, limits = self.oracle.read(x := box.point(query.params)), self._monitors.read(x)
        if parts is None or len(limits) < len(self._monitors.limits):
            study.fail(query, "not finite", readings=limits)
            return False
        result = [*parts.values()] if len(parts) > 1 else next(iter(parts.values()))
        study.tell(query, result, readings=limits)
        free = x[box.free]
        sides = zip(box.inequalities(free), self._monitors.inequalities(limits), strict=True)
        value, gradient = float(parts.get("fun", np.nan)), parts.get("jac", free * np.nan)
        self.readings.append(Reading(free, value, gradient, *map(np.concatenate, sides)))
        if box.widens_for(x):
            study.set_bounds(box.space)
        if self.local and self.by_gradient:
            return self._is_stationary()
        if self.local or self.tol is not None:
            self._settled = self._settled + 1 if self._has_little_regret() else 0
        return self._settled >= SETTLED

    def ends_well(self) -> bool:
        """Whether a global search with no `tol` has located a minimum to a hundredth of the box."""
        if self.study.best().note:
            return False
        if self.by_gradient and not np.any(self._noise()):
            test = Optimality(self.readings, self.box.widths, precision=ROUGH)
            if test.is_minimum(self._lowest(test), reach=NEAR**0.5):
                return True
        return self._has_little_regret()

    def _is_stationary(self) -> bool:
        """A new reading may be a minimum, or show its neighbour to be one."""
        test, last = Optimality(self.readings, self.box.widths, self.tol), len(self.readings) - 1
        if np.any(noise := self._noise()):
            if (x := test.noisy_minimum(noise)) is not None:
                self.minimum = self.readings[last]._replace(x=x, value=np.nan, gradient=x * np.nan)
            return x is not None
        for i in (last, test.nearest(last)):
            if test.is_minimum(i):
                self.minimum = self.readings[i]
                return True
            if test.is_minimum(i, reach=np.inf):
                self._look_beside(test, i)
        return False

    def _look_beside(self, test: Optimality, i: int) -> None:
        """Only a point close by tells a minimum from a plateau, so one is evaluated next."""
        other = test.nearest(i)
        share = NEAR * test.travelled[i] / test.distances(i)[other] / 2
        safe = any(limit.safe for limit in self._monitors.limits)
        if share < 0.5 and not safe and self.box.meets(end := self.readings[other].x):
            self._next = self.box.params((1 - share) * self.readings[i].x + share * end)

    def _has_little_regret(self) -> bool:
        """Whether the model expects little more than has been reached, within the constraints."""
        test, last = Optimality(self.readings, self.box.widths), len(self.readings) - 1
        moving = test.distances(last)[test.nearest(last)] > NEAR
        if test.is_plateau() or (self.local and moving):
            return False
        best, limited = self.study.best(), bool(self._monitors.limits)
        regret, lowest = best.regret, self._lowest(test)
        if limited:  # only an evaluated point is known to meet the constraints
            reached = self.box.params(self.readings[lowest].x)
            regret += max(self.study.compare(reached, best.params).mean, 0)
        share = LOCAL if self.local and not limited else ROUGH
        tol = stopping.regret_tolerance(self._values(), share) if self.tol is None else self.tol
        return regret < tol and test.is_feasible(lowest)

    def _values(self) -> Array:
        """The objective at each reading: as read, or else as the model has it."""
        if self.oracle.fun is not None:
            return np.array([each.value for each in self.readings])
        return self.study.predict([self.box.params(each.x) for each in self.readings]).mean

    def _lowest(self, test: Optimality) -> int:
        """The lowest reading that is feasible, or else the one that is nearest to being so."""
        values = self._values()
        closest = int(np.argmin([each.excess.max(initial=0) for each in self.readings]))
        lowest = next(filter(test.is_feasible, values.argsort().tolist()), closest)
        if not self.by_gradient:
            return lowest
        charged = values + test.charges(test.multipliers(lowest))
        return next(filter(test.is_feasible, charged.argsort().tolist()), closest)

    def _noise(self) -> Array | float:
        """That of the gradient: as told, or else as a repeated point has shown."""
        if self.oracle.jac is None:
            return 0.0
        told = self.core.definition.schema(None).noise[0 if self.oracle.fun is None else 1]
        if told is not None:
            return told
        first: dict[bytes, Reading] = {}
        changes = [
            each.gradient - earlier.gradient
            for each in self.readings
            if (earlier := first.setdefault(each.x.tobytes(), each)) is not each
        ]
        if not np.any(changes):
            return 0.0
        # One repeat says little in few dimensions. The latest readings' scatter may raise it.
        noise = float(np.sqrt(np.mean(np.square(changes)) / 2))
        latest = [each.gradient for each in self.readings[-stopping.MOST :]]
        return max(noise, float(np.median(np.abs(np.diff(latest, axis=0)))) / 2)

    def result(self, final: bool) -> OptimizeResult:
        """Until the `final` one, a descent gives its lowest reading, which needs no search."""
        oracle, box, read = self.oracle, self.box, self.minimum
        result = OptimizeResult(x=box.low * np.nan, fun=np.nan, fun_std=np.nan, regret=np.inf)
        descending = self.local and self.by_gradient and not final
        if self.readings and not descending:
            best = self.study.best()
            result.update(x=box.point(best.params), fun=best.mean, fun_std=best.std)
            result.update(regret=best.regret)
        if self.readings and read is None and (descending or self._monitors.limits):
            precision = stopping.PRECISION if self._settled >= SETTLED else ROUGH / 10
            test = Optimality(self.readings, box.widths, precision=precision)
            if test.is_feasible(lowest := self._lowest(test)) or descending:
                read = self.readings[lowest]
        if read is not None:
            result.update(x=box.point(box.params(read.x)).clip(box.low, box.high), fun=read.value)
            if oracle.jac is not None and not np.any(self._noise()):
                result.update(fun_std=0.0, jac=np.zeros_like(box.low))
                result.jac[box.free] = read.gradient
                if (sides := box.sides + self._monitors.sides) and self.by_gradient and final:
                    test = Optimality([*self.readings, read], box.widths, precision=ROUGH / 10)
                    result.update(multipliers=as_slsqp(sides, test.multipliers(-1)[-len(sides) :]))
            elif not descending:
                belief = self.study.predict(box.params(read.x))
                result.update(fun=float(belief.mean[0]), fun_std=float(belief.std[0]))
        if oracle.fun is None:
            del result["fun"], result["fun_std"]
        result.update(oracle.calls(self.steps), nit=self.steps, study=self.study)
        return result
