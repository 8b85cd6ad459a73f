"""A study as the pictures see it: its posterior about the recommendation, along its parameters."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from kpm._checks import known_names, short
from kpm.plot.style import KINDS, label
from kpm.study import Choice, Real, Study, inspection
from kpm.study.internal import Array, Params, core_of, summary

if TYPE_CHECKING:
    import pandas as pd

OPTIONS = 25
"""An axis shows at most this many options of a choice: the best."""

SOBOL_ENTRIES, SOBOL_SAMPLES = 2**14, (32, 1024)
"""Samples × columns for total effects, and the range of samples: each column costs a prediction."""

FLAT_MEAN = 1e-12
"""A mean that varies by less than this share of its size has only rounding error to explain."""


class View:
    """A study at one moment, in one context.

    Attributes:
        best: The recommendation, or None if nothing has been read.
        centre: Its unit point, through which slices pass.
        records: The queries that were not retracted, by id.
        path: The study's file, or None.
        sign: 1 if more is better, else −1.
        has_units: Whether any feedback reads numbers. If not, the objective's unit means nothing.
        names: The parameters whose effect can be told. A context's cannot from differences alone.
    """

    def __init__(self, study: Study, context: Params | None) -> None:
        self.core = core = core_of(study)
        self.definition, self.path = core.definition, core.path
        self.space, self.sign = self.definition.space, 1 if self.definition.maximize else -1
        self.records = summary.standing(core)
        self.context, self.best = summary.standpoint(core, context)
        self.relative = self.best is not None and self.best.relative
        self.centre = self.space.encode([self.best.params] if self.best else [])
        shown = self.space.chosen if self.relative else self.space.parameters
        self.names = [name for name in shown if self.space.axes[name].size > 1]
        self._varied = [name for name in self.names if name != self.space.clock]
        self.colours = dict(zip(self.definition.kinds, cycle(KINDS)))
        self.quantity = "difference from the best" if self.relative else "objective"
        self.has_units = any(any(kind.has_units) for kind in self.definition.kinds.values())

    @cached_property
    def ranking(self) -> pd.DataFrame | None:
        """The study's ranking, if its space is finite and it has a result."""
        return self.core.ranking(self.context) if self.best and self.core.rankable else None

    @cached_property
    def ranked(self) -> list[str]:
        """What each setting of the ranking is called."""
        settings = [] if self.ranking is None else self.ranking.index.to_frame().to_dict("records")
        return [summary.called(self.space, setting) for setting in settings]

    def predict(self, unit_x: Array, std: bool = False) -> Array:
        """The objective's mean or standard deviation at `n x d` unit points, in user units."""
        origins = self.centre.repeat(len(unit_x), 0) if self.relative else None
        return (inspection.stds if std else inspection.means)(self.core, unit_x, origins)

    def through(self, *scales: Scale) -> Array:
        """The unit points of a grid through the recommendation, the first scale running fastest."""
        indices = [i.ravel() for i in np.meshgrid(*(np.arange(len(s.at)) for s in scales))]
        unit_x = self.centre.repeat(len(indices[0]), 0)
        for scale, index in zip(scales, indices, strict=True):
            unit_x[:, scale.columns] = scale.unit_x[index]
        return unit_x

    def allowed(self, *scales: Scale) -> np.ndarray:
        """Which points of that grid meet the constraints, and the measured limits as expected."""
        held = {n: v for n, v in self.context.items() if all(n != s.name for s in scales)}
        unit_x = self.through(*scales)
        known = self.definition.known.allowed(unit_x, held)
        return known & inspection.likely_within_limits(self.core, unit_x)

    def choose(self, over: str | Sequence[str] | None, most: int) -> list[str]:
        """The parameters named, or else the `most` relevant ones, in the space's order."""
        if over is None:
            if len(self.names) <= most or self.best is None:
                return self.names[:most]
            top = sorted(self.names, key=lambda name: -self.effects.get(name, -1))[:most]
            return [name for name in self.names if name in top]
        names = [over] if isinstance(over, str) else list(over)
        known_names("parameter", names, self.space.parameters)
        if not 0 < len(set(names)) == len(names) <= most:
            raise ValueError(f"over must name 1 to {most} different parameters, not {short(names)}")
        for name in (name for name in names if self.space.axes[name].size == 1):
            raise ValueError(f"{name!r} is held fixed, so there is nothing to draw along it")
        if self.best is not None and (unseen := [n for n in names if n not in self.names]):
            raise ValueError(
                f"this feedback tells only differences within a context, so the effect of "
                f"{unseen[0]!r} is unknown: draw one plot for each value, with context="
            )
        return names

    @cached_property
    def effects(self) -> dict[str, float]:
        """Each parameter's total effect. A clock has no range to vary over, so it stands still."""
        effects = self._total_effects([self.space.columns[name] for name in self._varied])
        return dict(zip(self._varied, effects, strict=True))

    def feature_effects(self, name: str) -> dict[str, float]:
        """The total effect of each feature that varies among the items of a table."""
        features, start = self.space.axes[name].features, self.space.columns[name].start
        varying = [feature for feature, column in features.items() if np.ptp(column) > 0]
        columns = [slice(start + i, start + i + 1) for i in range(len(varying))]
        return dict(zip(varying, self._total_effects(columns), strict=True))

    def _total_effects(self, groups: Sequence[slice]) -> list[float]:
        """Total Sobol indices of the posterior mean, by Jansen's estimator. Any kernel will do."""
        rng = np.random.default_rng(0)
        count = int(np.clip(SOBOL_ENTRIES / self.space.width, *SOBOL_SAMPLES))
        unit_x = self.centre.repeat(2 * count, 0)
        for name in self._varied:
            quantiles = rng.random(2 * count)
            unit_x[:, self.space.columns[name]] = self.space.axes[name].draw(quantiles)
        plain, effects = self.predict(unit_x), []
        for group in groups:
            swapped = unit_x[:count].copy()
            swapped[:, group] = unit_x[count:, group]
            effects.append(np.mean((self.predict(swapped) - plain[:count]) ** 2) / 2)
        varies = plain.std() > FLAT_MEAN * np.abs(plain).max()
        return [float(effect / plain.var()) if varies else 0.0 for effect in effects]


class Scale:
    """One parameter along one axis of a plot: in its own units, or its options at 0, 1, 2...

    Attributes:
        unit_x: The unit points of up to `count` of its values.
        at: Their coordinates.
        smooth: Whether it has more values between those.
        origin: What the coordinates count from: for a clock its first result's time, and else 0.
    """

    def __init__(self, view: View, name: str, count: int, most: int = OPTIONS) -> None:
        self.name, self.columns = name, view.space.columns[name]
        self.parameter = parameter = view.space.parameters[name]
        self.axis = axis = view.space.axes[name]
        self.smooth = isinstance(parameter, Real) and axis.size > count
        self.origin = 0.0
        if isinstance(parameter, Choice):
            self.options, self.unit_x = parameter.options, axis.encode(parameter.options)
            self.at = np.arange(len(self.unit_x), dtype=float)
            if len(self.options) > most:
                self.keep(np.argsort(-view.sign * view.predict(view.through(self)))[:most])
            return
        if name == view.space.clock:  # its bounds lie far in the future
            times = [view.context[name], *(record.params[name] for record in view.records)]
            self.unit_x = axis.encode(np.linspace(min(times), max(times), count).tolist())
            self.origin = min(times)
        elif self.smooth:
            self.unit_x = np.linspace(0, 1, count)[:, None]
        else:
            self.unit_x = axis.draw((np.arange(axis.size) + 0.5) / axis.size)
        self.at = self.coordinates(self.unit_x[:, 0])

    def keep(self, indices: np.ndarray) -> None:
        """Show only these options, in this order."""
        self.options, self.unit_x = [self.options[i] for i in indices], self.unit_x[indices]
        self.at = np.arange(len(indices), dtype=float)

    def coordinates(self, u: Array) -> Array:
        """Those of positions on a numeric parameter's side of the cube, even beyond its ends."""
        real, span = self.parameter, self.axis.span
        assert isinstance(real, Real)
        return real.low * np.exp(u * span) if real.log else real.low - self.origin + u * span

    def locate(self, unit_x: Array) -> Array:
        """The coordinates of `n x d` settings; NaN for an option that is not shown."""
        if isinstance(self.parameter, Real):
            return self.coordinates(unit_x[:, self.columns.start])
        place = dict(zip(self.options, self.at, strict=True))
        return np.array([place.get(v, np.nan) for v in self.axis.decode(unit_x[:, self.columns])])

    def dress(self, axis: Axis) -> None:
        """Give the axis its name, scale, ticks and limits."""
        ax, letter, parameter = axis.axes, axis.axis_name, self.parameter  # type: ignore[attr-defined]
        name = label(self.name)
        if isinstance(parameter, Real):
            first, last = self.unit_x[[0, -1], 0]
            margin = 0.03 * (last - first) if self.smooth else 0.5 / (len(self.at) - 1)
            limits = self.coordinates(np.array([first - margin, last + margin]))
            name += f" since {summary.brief(self.origin)}" * bool(self.origin)
            if parameter.log:
                ax.set(**{f"{letter}scale": "log"})
            elif parameter.step == 1:
                axis.set_major_locator(MaxNLocator("auto", integer=True))
        else:
            limits, names = np.array([-0.5, len(self.at) - 0.5]), [*map(label, self.options)]
            axis.set_ticks(self.at, names, fontsize="small")
            if letter == "x" and len(names) * max(map(len, names)) > 28:
                for tick in axis.get_ticklabels():
                    tick.set(rotation=50, ha="right", rotation_mode="anchor")
            if len(names) < self.axis.size:
                name += f" ({len(names)} best of {self.axis.size:,})"
        ax.set(**{f"{letter}lim": limits, f"{letter}label": name})
