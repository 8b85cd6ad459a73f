"""One posterior from a local model and a global one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from kpm.feedback.records import Voter
from kpm.space.parameters import Array
from kpm.space.space import Params
from kpm.surrogates.dataset import Dataset
from kpm.surrogates.fit import Fit, Member, Occasion, State
from kpm.surrogates.trust import TrustRegion


@dataclass(eq=False)
class Patched(Fit):
    """The posterior of `near` within the span of its trust region, and of `far` beyond it.

    One fades into the other. Without a level there are only differences, so the way to a far point
    is read from `near` as far as the edge, and from `far` for the rest.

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
        `... x q x q'` map from there."""
        identity = np.eye(x.shape[-2])
        if self.near is None:
            yield self.far(), x, identity
            return
        trust = _trust(self.near)
        spans = trust.distance(x)[..., None] / trust.span
        if self.data.relative:
            moves, beyond = trust.space.moves(trust.centre, x), (spans > 1) * identity
            edge = np.where(spans > 1, trust.centre + moves / spans.clip(1), x)
            yield self.near, edge, identity
            if beyond.any():
                both = np.concatenate([x, edge], -2)
                yield self.far(), both, np.concatenate([beyond, -beyond], -1)
            return
        if (share := (2 - spans).clip(0, 1)).any():
            yield self.near, x, share * identity
        if (share < 1).any():
            yield self.far(), x, (1 - share) * identity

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
