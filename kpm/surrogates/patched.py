"""One posterior from a local model and a global one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np

from kpm.feedback.records import Voter
from kpm.space.parameters import Array
from kpm.space.space import Params
from kpm.surrogates.dataset import Dataset
from kpm.surrogates.fit import Fit, Member, Occasion, State
from kpm.surrogates.trust import TrustRegion


@dataclass(eq=False)
class Patched(Fit):
    """The posterior of `near` within the span of its trust region, which fades into that of `far`.

    Attributes:
        near: The local model of the best optimum so far, or None if it adds nothing.
        far: Gives the global model, which is only fitted when it is needed.
        descent: The local model that may choose the next query.
        share: The probability that it does.
        alone: Whether it also does so where the global model would be more use.
        check: A result that the descent wants measured again, and why.
    """

    data: Dataset
    state: State = field()
    near: Fit | None
    far: Callable[[], Fit]
    descent: Fit | None = None
    share: float = 0.0
    alone: bool = False
    check: tuple[int, str] | None = None

    def members(self, context: Params) -> Iterator[Member]:
        if self.near is not None and self._covers(self.near, context):
            yield from self.near.members(context)
        yield from self.far().members(context)

    def _covers(self, local: Fit, context: Params) -> bool:
        trust, space = _trust(local), self.data.setup.space
        if self.alone or not context:
            return True
        return bool(trust.distance(space.snap(trust.centre[None], context, True)) <= trust.span)

    def draw(self, rng: np.random.Generator, occasion: Occasion) -> Member:
        """A descent on numbers takes one step at a time, so the rest of a batch looks elsewhere."""
        local = self.descent
        if local is not None and rng.random() < self.share:
            trust, pending = _trust(local), occasion.pending.values()
            busy = any((trust.distance(x) < 2 * trust.radius).any() for x in pending)
            free = not (busy and self.data.numeric) and self._covers(local, occasion.context)
            if self.alone or free:
                return local.draw(rng, occasion)
        return self.far().draw(rng, occasion)

    def _parts(self, x: Array) -> Iterator[tuple[Fit, Array, Array]]:
        """Each model that counts at `... x q x d` points, the points at which to read it, and the
        `... x q x q'` map from there. Without a level, both are measured from the centre."""
        identity = np.eye(x.shape[-2])
        if self.near is None:
            yield self.far(), x, identity
            return
        trust = _trust(self.near)
        share = (2 - trust.distance(x) / trust.span).clip(0, 1)[..., None]
        if self.data.relative:
            centre = np.broadcast_to(trust.centre, (*x.shape[:-2], 1, x.shape[-1]))
            x, identity = np.concatenate([x, centre], -2), np.c_[identity, -np.ones(len(identity))]
        if share.any():
            yield self.near, x, share * identity
        if (share < 1).any():
            yield self.far(), x, self._exchange * (1 - share) * identity

    @cached_property
    def _exchange(self) -> float:
        """The local model's units for one of the global one's. Votes give each a scale of its own,
        and the global one resolves less. Unmatched, a far setting would seem to beat a near one."""
        if self.near is None or self.data.setup.has_units:
            return 1.0
        trust, space = _trust(self.near), self.data.setup.space
        axes = np.eye(space.width)[space.continuous]
        axes = axes * (trust.span / trust.distance(trust.centre + axes / 4) / 4)[:, None]
        x = trust.centre + np.vstack([0 * axes[0], axes, -axes])
        means = self.near.expected(x), self.far().expected(x)
        near, far = (np.abs(each[1:] - each[0]).mean() for each in means)
        return float(near / far) if 0 < far < near else 1.0

    def posterior(self, x: Array) -> tuple[Array, Array]:
        mean, covariance = np.zeros(x.shape[:2]), np.zeros((*x.shape[:2], x.shape[1]))
        for fit, points, weights in self._parts(x):
            own, spread = fit.posterior(points)
            mean += (weights @ own[..., None])[..., 0]
            covariance += weights @ spread @ weights.swapaxes(-1, -2)
        return mean, covariance

    def expected(self, x: Array) -> Array:
        total = np.zeros(len(x))
        for fit, points, weights in self._parts(x[:, None]):
            own = fit.expected(points.reshape(-1, x.shape[-1])).reshape(len(x), -1, 1)
            total += (weights @ own)[:, 0, 0]
        return total

    def sample(self, x: Array, count: int, rng: np.random.Generator) -> Array:
        parts = [fit.sample(at, count, rng) @ weights.T for fit, at, weights in self._parts(x)]
        return np.sum(parts, 0)

    def output(self, name: str, x: Array) -> tuple[Array, Array]:
        if self.near is None:
            return self.far().output(name, x)
        near = (trust := _trust(self.near)).distance(x) <= trust.span
        mean, std = np.where(near, self.near.output(name, x), self.far().output(name, x))
        return mean, std

    def seen_by(self, voter: str, own: bool) -> Patched:
        near, descent = (each and each.seen_by(voter, own) for each in (self.near, self.descent))
        far = cache(lambda: self.far().seen_by(voter, own))
        return replace(self, near=near, descent=descent, far=far)

    def voters(self) -> list[Voter]:
        return self.far().voters() if self.data.has_panel else super().voters()

    @property
    def ready(self) -> bool:
        return (self.descent or self.far()).ready

    def repeat(self) -> tuple[int, str] | None:
        return self.check or (None if self.share == 1 else self.far().repeat())

    def notes(self, point: Array) -> Iterator[str]:
        """The global model's errors are no doubt about what the local one has resolved."""
        if self.near is not None:
            yield from self.near.notes(point)
        if self.near is None or not self.alone:
            wanted = self.far().notes(point)
            yield from (note for note in wanted if self.near is None or "badly" not in note)

    def surprise(self, kind: str, x: Array, readings: list[Array]) -> str:
        return "" if self.alone else self.far().surprise(kind, x, readings)

    def describe(self) -> str:
        parts = [] if self.alone and self.near else [self.far().describe()]
        parts += [f"about the incumbent, {self.near.describe()}"] if self.near else []
        return f"{'; and '.join(parts)}. The trust region gets {self.share:.0%} of the queries"


def _trust(local: Fit) -> TrustRegion:
    assert local.data.trust is not None
    return local.data.trust
