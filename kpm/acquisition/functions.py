"""The gaps, the gains and their ratio as BoTorch acquisition functions.

Each takes `batch x q x d` actions of q points and returns `batch` values, differentiably. An action
earns the average objective of its points. `optimize_acqf` maximises, so the gaps and the ratio
are returned negated. A study values its candidates with the same `Gap` and `Gain`.

The public ones honour `set_X_pending` as a study honours its pending queries: the means stay, and
the covariances shrink as they will when the readings come. A gap alone rewards no exploring, so it
may still choose a pending point again: for a batch, use a gain or the ratio.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from botorch.acquisition import AcquisitionFunction
from botorch.utils.transforms import t_batch_mode_transform
from torch import Tensor

from kpm.acquisition import estimates
from kpm.acquisition.belief import Rewards
from kpm.acquisition.estimates import GapEstimate, check_numbers, check_positive
from kpm.acquisition.floors import ROOT_TINY, TINY
from kpm.acquisition.kernel_rewards import KernelContenders, KernelRewards
from kpm.acquisition.measurements import Measurement, Target, gain
from kpm.acquisition.pending import Anticipating, Planned
from kpm.functionals import Functionals, value
from kpm.models.gp import FunctionalGP
from kpm.models.likelihoods import Likelihood

_batched: Any = t_batch_mode_transform()


class Gap(AcquisitionFunction):
    """−Δ by an `estimate`, for actions that earn a functional of their points or a constant."""

    model: FunctionalGP

    def __init__(
        self,
        model: FunctionalGP,
        contenders: KernelContenders,
        estimate: Callable[[Rewards], Tensor],
        reward: Callable[[Tensor], Functionals] | float,
    ) -> None:
        super().__init__(model)
        self._contenders, self._estimate, self._reward = contenders, estimate, reward

    @_batched
    def forward(self, X: Tensor) -> Tensor:
        X = X.double()
        if callable(self._reward):
            rows, constant = self._reward(X), 0.0
        else:
            rows, constant = value(X[..., :1, :]) * 0, self._reward
        rewards = KernelRewards(self._contenders, rows.flatten(), constant)
        return -self._estimate(rewards).view(X.shape[:-2])


class Gain(AcquisitionFunction):
    """The gain of all that `measure(X)` reads, for each unit of `cost`: full, or at a `target`."""

    model: FunctionalGP

    def __init__(
        self,
        model: FunctionalGP,
        measure: Callable[[Tensor], Sequence[Measurement]],
        target: Target | None,
        cost: float = 1.0,
    ) -> None:
        super().__init__(model)
        self._process, self._measure = model.process, measure
        self._target, self._cost = target, cost

    @_batched
    def forward(self, X: Tensor) -> Tensor:
        parts = self._measure(X.double())
        if not parts:
            return X.new_zeros(X.shape[:-2])
        return gain(self._process, parts, self._target) / self._cost


class _AverageGap(Gap, Anticipating):
    """The gap of an action that earns the average objective of its points."""

    _estimate: GapEstimate

    def __init__(
        self,
        model: FunctionalGP,
        contenders: Tensor,
        estimate: Callable[[KernelContenders], GapEstimate],
    ) -> None:
        self._points = contenders.detach().double()
        belief = KernelContenders(model.process, model.objective(self._points))
        super().__init__(model, belief, estimate(belief), self._average)
        self._estimator, self._process = estimate, belief.process

    def forward(self, X: Tensor) -> Tensor:
        later = self._anticipated(1)
        return super().forward(X) if later is None else later(X)

    def _planned(self, pending: Tensor, q: int) -> Planned:
        """Outside a ratio nothing says what an action reads, so it is a value, as in BoTorch."""
        return [(self.model.objective(pending), self.model.likelihood)]

    def _given(self, planned: Planned) -> _AverageGap:
        return _AverageGap(self.model.anticipating(planned), self._points, self._estimator)

    def _average(self, X: Tensor) -> Functionals:
        return self.model.objective(X).mean()

    def directions(self) -> tuple[Functionals, Tensor]:
        """The `directions` and `weights` at which IDS with this gap aims an `InformationGain`.

        If the best contender is certain, they are its difference from itself, and gain nothing.
        """
        estimate = (self._anticipated(1) or self)._estimate
        aim, first = estimate.directions(), self._points.new_zeros(1)
        plus, minus, weights = aim or (first.long(), first.long(), first + 1)
        objective = self.model.objective
        return objective(self._points[plus]) - objective(self._points[minus]), weights


class ConfidenceGap(_AverageGap):
    """−Δ for the paper's gap max_y [μ_y − μ_x + √β s(x, y)] (section 2, with equation 3's β).

    Args:
        model: The posterior.
        contenders: `k x d`, the points y that may be the best.
        root_beta: As for `IDS`, and likewise `delta`, `cap` and `norm`.

    Raises:
        ValueError: If `delta` is not between 0 and 1, or another number is not positive.

    Examples:
        >>> x = torch.tensor([[0.0], [1.0]], dtype=torch.float64)
        >>> noise = kpm.models.Gaussian(0.01)
        >>> readings = kpm.models.Readings(kpm.functionals.value(x), x[:, 0], noise)
        >>> model = kpm.models.FunctionalGP([readings])
        >>> int(kpm.acquisition.ConfidenceGap(model, x)(x[:, None]).argmax())
        1
    """

    _kind = estimates.ConfidenceEstimate

    def __init__(
        self,
        model: FunctionalGP,
        contenders: Tensor,
        root_beta: float | None = None,
        delta: float = 0.05,
        *,
        cap: float | None = None,
        norm: float = 1.0,
    ) -> None:
        check_numbers(delta, norm, root_beta=root_beta, cap=cap)
        estimate = partial(_confidence_estimate, self._kind, cap, root_beta, delta, norm)
        super().__init__(model, contenders, estimate)


class RelaxedGap(ConfidenceGap):
    """−Δ for max_y UCB(y) − LCB(x) (appendix B.1). It shrinks only if f's level is observed.

    The arguments and errors are those of `ConfidenceGap`.

    Examples:
        >>> x = torch.tensor([[0.0], [1.0]], dtype=torch.float64)
        >>> noise = kpm.models.Gaussian(0.01)
        >>> readings = kpm.models.Readings(kpm.functionals.value(x), x[:, 0], noise)
        >>> model = kpm.models.FunctionalGP([readings])
        >>> int(kpm.acquisition.RelaxedGap(model, x)(x[:, None]).argmax())
        1
    """

    _kind = estimates.RelaxedEstimate


class PosteriorGap(_AverageGap):
    """−Δ for E[max_y r_y − r_x]. This gap is ours: it needs no β, and has no guarantee.

    Args:
        model: The posterior.
        contenders: `k x d`, the points y that may be the best.
        samples: How many joint posterior samples to draw, from `seed`.
        cap: The most that rewards can differ, if that is known.

    Raises:
        ValueError: If `cap` is not positive.

    Examples:
        >>> x = torch.tensor([[0.0], [1.0]], dtype=torch.float64)
        >>> noise = kpm.models.Gaussian(0.01)
        >>> readings = kpm.models.Readings(kpm.functionals.value(x), x[:, 0], noise)
        >>> model = kpm.models.FunctionalGP([readings])
        >>> int(kpm.acquisition.PosteriorGap(model, x)(x[:, None]).argmax())
        1
    """

    def __init__(
        self,
        model: FunctionalGP,
        contenders: Tensor,
        samples: int = estimates.SAMPLES,
        seed: int = 0,
        *,
        cap: float | None = None,
    ) -> None:
        check_positive(cap=cap)
        super().__init__(model, contenders, partial(_posterior_estimate, cap, seed, samples))


class InformationGain(Gain, Anticipating):
    """The gain of reading `operator(X)` under `likelihood`: directed if `directions` are given.

    Args:
        model: The posterior.
        operator: The functionals that an action reads, such as `kpm.functionals.gradient`.
        likelihood: How they are read.
        directions: J functionals to learn about, such as a gap's `directions()`. Without them this
            is equation 4's full gain, log det(Σ⁻¹S), and with one it is equation 9.
        weights: The directions' shares, equal by default.
        cost: The action's relative duration, by which the gain is divided.

    Raises:
        ValueError: If `cost` is not positive, or `X_pending` holds part of an action.

    Examples:
        >>> x = torch.tensor([[0.0], [1.0]], dtype=torch.float64)
        >>> noise = kpm.models.Gaussian(0.01)
        >>> readings = kpm.models.Readings(kpm.functionals.value(x), x[:, 0], noise)
        >>> model = kpm.models.FunctionalGP([readings])
        >>> gain = kpm.acquisition.InformationGain(model, kpm.functionals.gradient, noise)
        >>> before = gain(x[:1])
        >>> gain.set_X_pending(x[:1])
        >>> bool(gain(x[:1]) < before)
        True
    """

    def __init__(
        self,
        model: FunctionalGP,
        operator: Callable[[Tensor], Functionals],
        likelihood: Likelihood,
        directions: Functionals | None = None,
        weights: Tensor | None = None,
        *,
        cost: float = 1.0,
    ) -> None:
        check_positive(cost=cost)
        target = None
        if directions is not None:
            projection = model.process.project(directions)
            ones = torch.ones_like(projection.mean)
            weights = ones if weights is None else weights
            target = Target(projection, ones.diag(), weights / weights.sum())
        super().__init__(model, self._read, target, cost)
        self._operator, self._likelihood = operator, likelihood
        self._aim = directions, weights

    @_batched
    def forward(self, X: Tensor) -> Tensor:
        later = self._anticipated(X.shape[-2])
        return super().forward(X) if later is None else later(X)

    def _planned(self, pending: Tensor, q: int) -> Planned:
        """Each q points in turn are an action. If they do not divide so, each must be one alone."""
        if len(pending) % q == 0:
            return [(self._operator(pending.unflatten(0, (-1, q))), self._likelihood)]
        fault = f"X_pending must hold whole actions of {q} points, not {len(pending)} points"
        try:
            rows = self._operator(pending[:, None])
        except (IndexError, RuntimeError, ValueError) as error:
            raise ValueError(fault) from error
        if len(rows) * q != len(self._operator(pending[:1].expand(q, -1))):
            raise ValueError(fault)
        return [(rows, self._likelihood)]

    def _given(self, planned: Planned) -> InformationGain:
        model = self.model.anticipating(planned)
        return InformationGain(model, self._operator, self._likelihood, *self._aim, cost=self._cost)

    def _read(self, X: Tensor) -> list[Measurement]:
        return [Measurement(self._operator(X), self._likelihood)]


class InformationRatio(Anticipating):
    """−log(Δ²/I) for single actions. Its maximiser is deterministic IDS's choice (appendix B.3).

    Args:
        gap: Δ. The ratio's pending readings shrink it too, in place of any of its own.
        information: I. It holds the ratio's `X_pending`.

    Examples:
        >>> x = torch.tensor([[0.0], [1.0]], dtype=torch.float64)
        >>> noise = kpm.models.Gaussian(0.01)
        >>> readings = kpm.models.Readings(kpm.functionals.value(x), x[:, 0], noise)
        >>> model = kpm.models.FunctionalGP([readings])
        >>> gain = kpm.acquisition.InformationGain(model, kpm.functionals.value, noise)
        >>> ratio = kpm.acquisition.InformationRatio(kpm.acquisition.ConfidenceGap(model, x), gain)
        >>> int(ratio(x[:, None]).argmax())
        1
    """

    def __init__(self, gap: ConfidenceGap | PosteriorGap, information: InformationGain) -> None:
        super().__init__(gap.model)
        self._gap, self._information, self._process = gap, information, gap.model.process

    @property  # type: ignore[override]
    def X_pending(self) -> Tensor | None:
        """Those of `information`, which knows what they read."""
        return self._information.X_pending

    @X_pending.setter
    def X_pending(self, pending: Tensor | None) -> None:
        self._information.X_pending = pending

    def _planned(self, pending: Tensor, q: int) -> Planned:
        return self._information._planned(pending, q)

    def _given(self, planned: Planned) -> InformationRatio:
        gap: Any = self._gap._given(planned) if planned else self._gap
        return InformationRatio(gap, self._information._given(planned))

    @_batched
    def forward(self, X: Tensor) -> Tensor:
        if (later := self._anticipated(X.shape[-2])) is not None:
            return later(X)
        gap, information = -self._gap(X), self._information(X)
        return information.clamp_min(TINY).log() - 2 * gap.clamp_min(ROOT_TINY).log()


def _confidence_estimate(
    kind: type[estimates.ConfidenceEstimate],
    cap: float | None,
    root_beta: float | None,
    delta: float,
    norm: float,
    belief: KernelContenders,
) -> GapEstimate:
    return kind(belief, cap, estimates.radius(belief, root_beta, delta, norm))


def _posterior_estimate(
    cap: float | None, seed: int, samples: int, belief: KernelContenders
) -> GapEstimate:
    return estimates.PosteriorEstimate(belief, cap, np.random.default_rng(seed), samples)
