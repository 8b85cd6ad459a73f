"""The posterior of any functionals: a prior, and a chain of updates that each condition it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from kpm.functionals import Functionals, layout
from kpm.kernels.gram import Gram
from kpm.models.likelihoods import Likelihood, Readings
from kpm.models.voters import NOBODY


@dataclass(frozen=True)
class Projection:
    """Functionals with the solves that their posterior moments share.

    For each update, `crosses` holds the covariance of its anchors with the functionals before the
    update, and `factors` two matrices: it lowers cov(P, Q) by left(P)ᵀ right(Q).

    With `voters`, one for each row, they are functionals of those voters' utilities and not of f.
    """

    functionals: Functionals
    mean: Tensor
    crosses: list[Tensor] = field(default_factory=list)
    factors: list[tuple[Tensor, Tensor]] = field(default_factory=list)
    voters: Tensor | None = None

    def __getitem__(self, rows: Tensor) -> Projection:
        """The rows at these ascending positions."""
        crosses = [cross[..., rows] for cross in self.crosses]
        factors = [(left[..., rows], right[..., rows]) for left, right in self.factors]
        functionals = layout.select(self.functionals, rows)
        voters = None if self.voters is None else self.voters[rows]
        return Projection(functionals, self.mean[..., rows], crosses, factors, voters)


class Update(ABC):
    """Conditioning on data that act through some functionals A, the `anchors`.

    With C = cov(A, ·) before the update, it adds Cᵀ `weights` to means and takes Cᵀ M C from
    covariances. For exact conditioning M is (K + Σ)⁻¹.
    """

    anchors: Projection
    weights: Tensor
    log_det: Tensor
    iterative = False

    @abstractmethod
    def solve(self, columns: Tensor) -> Tensor:
        """M `columns`."""

    def factors(self, cross: Tensor) -> tuple[Tensor, Tensor]:
        return cross, self.solve(cross)


@dataclass(frozen=True)
class Process:
    """A Gaussian process with fixed hyperparameters: kernel `gram` and constant prior mean.

    Attributes:
        trend: What is added to that mean, if anything.
        taste: The share of that kernel by which each voter's utility differs from f.
        subject: The voter whose utility functionals are of, unless another is named.
        respondent: The voter who would answer the next query.
        votes: The readings with sites that it is conditioned on, for a repeat is worth less.
    """

    gram: Gram
    constant: Tensor
    updates: tuple[Update, ...] = ()
    taste: Tensor | float = 0.0
    subject: int | None = None
    respondent: int | None = None
    trend: Callable[[Functionals], Tensor] | None = None
    votes: tuple[Readings, ...] = ()

    def then(self, update: Update) -> Process:
        return replace(self, updates=(*self.updates, update))

    @property
    def log_det(self) -> float:
        """log det(I + Σ⁻¹K) of all the data."""
        return sum(float(update.log_det) for update in self.updates)

    @property
    def iterative(self) -> bool:
        """Whether each functional's covariance costs an iterative solve."""
        return any(update.iterative for update in self.updates)

    def _prior_mean(self, functionals: Functionals) -> Tensor:
        mean = self.constant * layout.level(functionals)
        return mean if self.trend is None else mean + self.trend(functionals)

    def project(self, functionals: Functionals, voters: Tensor | int | None = None) -> Projection:
        mean = self._prior_mean(functionals)
        if isinstance(voters := self.subject if voters is None else voters, int):
            voters = torch.full(mean.shape[-1:], voters, device=mean.device)
        result = Projection(functionals, mean, voters=voters)
        for update in self.updates:
            cross = self.covariance(update.anchors, result)
            mean = mean + (cross.mT @ update.weights).squeeze(-1)
            factors = [*result.factors, update.factors(cross)]
            result = Projection(functionals, mean, [*result.crosses, cross], factors, voters)
        return result

    def covariance(self, p: Projection, q: Projection) -> Tensor:
        result = self.gram(p.functionals, q.functionals)
        if p.voters is not None and q.voters is not None:
            result = result * self._boost(p.voters[:, None], q.voters)
        for (left, _), (_, right) in zip(p.factors, q.factors, strict=True):
            result = result - left.mT @ right
        return result

    def variance(self, p: Projection) -> Tensor:
        """The diagonal of `covariance(p, p)`, for unbatched functionals."""
        explained = sum((left * right).sum(-2) for left, right in p.factors)
        prior = self.gram.diagonal(p.functionals)
        prior = prior if p.voters is None else prior * self._boost(p.voters, p.voters)
        return (prior - explained).clamp_min(0)

    def precision(
        self, rows: Functionals, likelihood: Likelihood, mean: Tensor, variance: Tensor
    ) -> Tensor:
        """`Likelihood.precision` of the next reading of `rows`, which have these moments."""
        earlier = next((r for r in self.votes if r.likelihood is likelihood), None)
        if earlier is None:
            return likelihood.precision(mean, variance)
        return earlier._next_precision(rows, self.respondent, mean, variance)

    def _boost(self, a: Tensor, b: Tensor | int) -> Tensor:
        """The factor on the kernel between these voters."""
        return 1 + self.taste * ((a == b) & (a != NOBODY)).double()

    def mean(self, functionals: Functionals) -> Tensor:
        """The mean alone, which needs no solve. The process must be unbatched."""
        mean = self._prior_mean(functionals)
        for representer in self._representers:
            mean = mean + self.gram(representer, functionals).squeeze(-2)
        return mean

    @cached_property
    def _representers(self) -> list[Functionals]:
        """Single functionals whose prior covariances with P add up to P's mean.

        This is back substitution through the updates, as through the blocks of a Cholesky factor.
        """
        later: list[tuple[Projection, Tensor]] = []
        for i, update in reversed(list(enumerate(self.updates))):
            weights = update.weights
            if later:
                spill = torch.stack([anchors.crosses[i] @ w for anchors, w in later]).sum(0)
                weights = weights - update.solve(spill)
            later.append((update.anchors, weights))
        return [self._weighted(anchors, w.squeeze(-1)) for anchors, w in later]

    def _weighted(self, anchors: Projection, weights: Tensor) -> Functionals:
        if anchors.voters is not None and self.subject is not None:
            weights = weights * self._boost(anchors.voters, self.subject)
        return anchors.functionals.sum(weights)
