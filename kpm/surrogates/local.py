"""A trust-region method whose model is any surrogate."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import nnls

from kpm.space.parameters import ROUNDING, Array
from kpm.surrogates import metric, neighbourhood
from kpm.surrogates.dataset import Dataset
from kpm.surrogates.fit import Fit, Member, State, Surrogate
from kpm.surrogates.gp import GP
from kpm.surrogates.hyperparameters import pack, unpack
from kpm.surrogates.local_gp import LocalGP
from kpm.surrogates.patched import Patched
from kpm.surrogates.setup import Setup
from kpm.surrogates.trust import FIRST_RADIUS, TrustRegion

FAILURES = 2
"""Numbers are taken as exact until so many steps in a row fail. Then one is read again."""

STRAY, TOWARD = 4.0, 10.0
"""A step is refused if it strays further beyond the limits by its length over the first number, and
taken if it comes nearer to them by its length over the second, whatever its objective."""

OUTPUTS = LocalGP()
"""The local model of each measured limit."""


class Place(NamedTuple):
    """Where a descent stands. It is JSON.

    Attributes:
        centre: The incumbent's row among the dataset's points.
        window: The positions of the results that the local model holds, the nearest first.
        metric: The trust region's, packed. `span`, `radius` and `exact` are its own too.
        seen: How many results there were.
        failures: How many of the latest steps have gained nothing.
        model: The state of the objective's model, and `outputs` those of the limits' by name.
    """

    centre: int
    window: list[int] = []  # noqa: RUF012 (no default is changed in place)
    metric: str | None = None
    span: float = 1.0
    radius: float = FIRST_RADIUS
    exact: bool = False
    seen: int = 0
    failures: int = 0
    model: State = None
    outputs: dict[str, State] = {}  # noqa: RUF012


class Descent(NamedTuple):
    """A `place`, with the local model that it stands for."""

    place: Place
    fit: Fit

    @property
    def member(self) -> Member:
        return next(self.fit.members({}))

    @property
    def trust(self) -> TrustRegion:
        assert self.fit.data.trust is not None
        return self.fit.data.trust


@dataclass(frozen=True, eq=False)
class Local(Surrogate):
    """A model of the results nearest the incumbent, trusted within a radius of it.

    The incumbent is at first the first result. The radius doubles after a step that gains, and
    shrinks otherwise. Distances are under a metric that is learned from the model's slopes.

    Args:
        model: What is fitted to those results. Its dataset has the trust region as `trust`.
        elsewhere: What predicts far from them. It is only fitted when that is asked for.
        adaptive: If False, a descent by slopes keeps a fixed radius and no metric. That suits a
            kernel whose own lengthscales say where to stop.

    Examples:
        >>> model = kpm.surrogates.Local(kpm.surrogates.GP())
        >>> kpm.Study({"x": (0, 1)}, kpm.Gradient(), model=model).ask().id
        1
    """

    model: Surrogate = field(default_factory=LocalGP)
    elsewhere: Surrogate = field(default_factory=GP)
    adaptive: bool = True

    def check(self, setup: Setup) -> None:
        if not setup.space.continuous.any():
            raise ValueError("a local model needs a real parameter without steps")
        self.model.check(setup)
        self.elsewhere.check(setup)

    def describe(self) -> str:
        return f"a trust region about the incumbent, with {self.model.describe()}"

    def restore(self, data: Dataset, state: State) -> Fit:
        return self._alone(data, state and self.recall(data, Place(**state)))

    def fit(self, data: Dataset, state: State) -> Fit:
        if state:
            return self._alone(data, self.step(data, Place(**state), np.inf))
        allowed = data.held[data.owners] & data.setup.task.known.holds(data.points, {})
        if not allowed.any():
            return self._alone(data, None)
        descent = self.start(data, int(allowed.argmax()), np.inf)
        for _ in range(data.told - 1):  # walk to the best of many results that came at once
            before = descent.place.centre
            descent = self.step(data, descent.place._replace(seen=0), np.inf)
            if descent.place.centre == before:
                break
        return self._alone(data, descent._replace(place=descent.place._replace(failures=0)))

    def _alone(self, data: Dataset, descent: Descent | None) -> Fit:
        far = cache(lambda: self.elsewhere.fit(data, None))
        if descent is None:
            return Unready(data, None, None, far)
        state, check = descent.place._asdict(), self.noise_check(data, descent)
        return Patched(data, state, descent.fit, far, descent.fit, 1.0, True, check)

    def noise_check(
        self, data: Dataset, descent: Descent, due: bool = False
    ) -> tuple[int, str] | None:
        """The incumbent's result, if it is `due` or failed steps put its exactness in doubt."""
        place = descent.place
        if data.exact is None and place.exact and (due or place.failures >= FAILURES):
            return data.noise_check(int(data.owners[place.centre])) if data.setup.task.fit else None
        return None

    def start(self, data: Dataset, centre: int, widest: float, failures: int = 0) -> Descent:
        """A new descent from the point in this row, with steps of at most `widest`."""
        widest = widest if data.numeric else min(widest, widest_radius(data))
        radius = FIRST_RADIUS if np.isinf(widest) else widest / 2
        place = Place(centre, radius=radius, exact=_takes_as_exact(data), failures=failures)
        return self._fitted(data, place, widest)

    def recall(self, data: Dataset, place: Place) -> Descent:
        """The descent as it stood."""
        return self._modelled(data, place, self._trust(data, place), learn=False)

    def step(self, data: Dataset, place: Place, widest: float) -> Descent:
        """The descent once it has taken in the new results, and moved to the best of them."""
        widest, trust = widest if data.numeric else widest_radius(data), self._trust(data, place)
        distance = neighbourhood.distances(data, trust)
        order = distance.argsort(kind="stable")
        near = distance <= max(1.05 * place.radius, place.span)  # a step may be rounded past it
        near[: place.seen], near[place.window] = False, True
        if not (near := near & data.held).any():
            return self.start(data, place.centre, widest, place.failures)
        window = neighbourhood.plausible(data, distance, order[near[order]])
        old = self._modelled(data, place._replace(window=window), trust, learn=False)
        rows = np.append(place.centre, np.flatnonzero(data.mask(window)[data.owners]))
        best, slopes = _best(data, old, rows)
        failures = 0 if best else place.failures + int(data.told > place.seen)
        if place.exact != _takes_as_exact(data):
            return self.start(data, int(rows[best]), widest, failures)
        free, learned = trust.space.continuous, place.metric
        if self.adaptive and 1 < free.sum() <= metric.COLUMNS:
            moves = trust.space.moves(data.points[rows[best]], data.points[rows[1:]])
            changes = slopes[1:] - slopes[best]
            learned = pack(metric.learned(trust.metric, moves, changes, free, place.exact))
        place = old.place._replace(centre=int(rows[best]), metric=learned, failures=failures)
        return self._fitted(data, place, widest)

    def _fitted(self, data: Dataset, place: Place, widest: float) -> Descent:
        """With the local data, the radius and the models that suit its centre and metric."""
        fewest = 0 if self.adaptive else neighbourhood.MOST
        window, trust = neighbourhood.around(data, self._trust(data, place), widest, fewest)
        place = place._replace(window=window, span=trust.span, radius=trust.radius, seen=data.told)
        return self._modelled(data, place, self._trust(data, place), learn=True)

    def _trust(self, data: Dataset, place: Place) -> TrustRegion:
        """In the context of the latest result."""
        space = data.setup.space
        centre = np.where(space.decided, data.points[place.centre], data.points[-1])
        if not self.adaptive and data.reads_slopes:
            radius = FIRST_RADIUS * float(np.sqrt(space.continuous.sum()))
            return TrustRegion(
                space, centre, None, max(radius, 1), radius, place.exact, FIRST_RADIUS
            )
        learned = None if place.metric is None else unpack(place.metric)
        return TrustRegion(space, centre, learned, place.span, place.radius, place.exact)

    def _modelled(self, data: Dataset, place: Place, trust: TrustRegion, learn: bool) -> Descent:
        def model(surrogate: Surrogate, part: Dataset, state: State) -> Fit:
            part = neighbourhood.focused(part) if part.exact_here else part
            return (surrogate.fit if learn else surrogate.restore)(part, state)

        held, outputs = {data.results[i].id for i in place.window}, dict[str, Any]()
        for name, own in data.limits.items():
            exact = trust.exact if own.exact is None else own.exact
            part = own.only(np.array([each.id in held for each in own.results], dtype=bool))
            part = replace(part, trust=replace(trust, exact=exact))
            outputs[name] = model(OUTPUTS, part, place.outputs.get(name))
        part = replace(data.only(data.mask(place.window)), trust=trust, outputs=outputs)
        fit, states = model(self.model, part, place.model), {n: f.state for n, f in outputs.items()}
        return Descent(place._replace(model=fit.state, outputs=states), fit)


class Unready(Patched):
    """The fit of a local search that has no allowed result to start from."""

    @property
    def ready(self) -> bool:
        return False


def _takes_as_exact(data: Dataset) -> bool:
    """Until a repeat says otherwise. A learned noise would take in the model's own error, and
    blur the last steps."""
    return data.exact is not False and data.numeric


def widest_radius(data: Dataset) -> float:
    """That of a descent by votes, or of one beside a global model."""
    return FIRST_RADIUS * (1 + float(np.sqrt(data.setup.space.continuous.sum())))


def _best(data: Dataset, descent: Descent, rows: np.ndarray) -> tuple[int, Array]:
    """Which of the points in these rows is the best, and the Lagrangian's slopes at them all.

    The first is the incumbent. Exceeding a limit costs twice what it could gain.
    """
    trust, member, place = descent.trust, descent.member, descent.place
    points = np.where(trust.space.decided, data.points[rows], trust.centre)
    heights, slopes = member.mean_and_slope(points)
    rivals = data.setup.task.known.holds(points, {})
    if trust.exact and (points == data.points[rows]).all():
        if not np.isnan(read := data.values[data.owners[rows]]).any():
            heights = data.setup.sign * (read - read[0]) / member.unit
        else:  # the trapezoid rule, which a kink misleads less than it does a smooth mean
            heights = ((slopes + slopes[0]) * trust.space.moves(points[0], points)).sum(1) / 2
            rivals &= data.owners[rows] >= place.seen
    if descent.fit.data.outputs:
        losses, pulls, outside = _penalties(descent, points, slopes)
        heights, slopes = heights - losses, slopes - pulls
        if trust.exact:  # as in a filter method
            rivals &= data.owners[rows] >= place.seen
            steps, nearer = trust.distance(points), outside[0] - outside
            rivals &= nearer >= -steps / STRAY
            heights[nearer > steps / TOWARD] = np.inf
    rivals[0] = True
    return int(np.where(rivals, np.nan_to_num(heights), -np.inf).argmax()), slopes


def _penalties(descent: Descent, points: Array, slopes: Array) -> tuple[Array, ...]:
    """What the limits cost at each point, their pull by the first's Lagrange multipliers, and
    about how far outside them each point lies, under the metric that its step was chosen by."""
    trust, data, excesses, normals = descent.trust, descent.fit.data, [], []
    for name, output in data.outputs.items():
        mean, slope = output.mean_and_slope(points)
        read = output.data.value_at(points) if output.data.exact_here else np.nan * mean
        mean = np.where(np.isnan(read), mean, output.to_model(np.nan_to_num(read)))
        for sign, end in data.setup.task.measured[name].ends:
            direction = sign * output.setup.sign
            excesses.append(direction * (mean - output.to_model(np.array(end))))
            normals.append(direction * slope)
    excess, normal = np.nan_to_num(excesses), np.nan_to_num(normals)
    free = trust.space.continuous & (points[0] > ROUNDING) & (points[0] < 1 - ROUNDING)
    lengths = np.linalg.norm(normal, axis=2).max(1).clip(1e-100)
    active = excess[:, 0] > -lengths * trust.radius * trust.stretch / 10
    multipliers = np.zeros(len(excess))
    if active.any() and free.any() and np.isfinite(slopes[0]).all():
        units = normal[active, 0][:, free] / lengths[active, None]
        multipliers[active] = nnls(units.T, slopes[0, free], maxiter=1000)[0] / lengths[active]
    steepest = max(np.linalg.norm(slopes, axis=1).max(), 1e-9)
    weights = 2 * np.maximum(multipliers, steepest / lengths)
    own = normal[:, :1] if trust.metric is None else normal[:, :1] @ np.linalg.inv(trust.metric).T
    outside = (excess / np.linalg.norm(own, axis=2).clip(1e-100)).max(0).clip(0)
    return weights @ excess.clip(0), np.einsum("s,snd->nd", multipliers, normal), outside
