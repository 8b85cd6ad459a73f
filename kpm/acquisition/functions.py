"""The gaps, the gains and their ratio as BoTorch acquisition functions.

Each takes `batch x q x d` actions of q points and returns `batch` values, differentiably. An action
earns the average objective of its points. `optimize_acqf` maximises, so the gaps and the ratio
are returned negated.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from botorch.acquisition import AcquisitionFunction
from botorch.utils.transforms import t_batch_mode_transform
from torch import Tensor

from kpm.acquisition import gaps
from kpm.acquisition.kernel_belief import KernelBelief
from kpm.acquisition.measurements import Measurement, Target, gain
from kpm.acquisition.policies import check_numbers
from kpm.functionals import Functionals
from kpm.models import FunctionalGP
from kpm.models.likelihoods import Likelihood

_batched: Any = t_batch_mode_transform()


class _Gap(AcquisitionFunction):
    model: FunctionalGP

    def __init__(self, model: FunctionalGP, contenders: Tensor) -> None:
        super().__init__(model)
        self._belief = KernelBelief(model._process, model.objective(contenders.detach()))

    @_batched
    def forward(self, X: Tensor) -> Tensor:
        process = self._belief.process
        reward = process.project(self.model.objective(X).mean())
        variance = process.covariance(reward, reward)[..., 0, 0]
        cross = process.covariance(reward, self._belief.contenders)[..., 0, :]
        return -self._gap(reward.mean[..., 0], variance, cross)

    def _gap(self, mean: Tensor, variance: Tensor, cross: Tensor) -> Tensor:
        raise NotImplementedError


class ConfidenceGap(_Gap):
    """−Δ for the paper's gap max_y [μ_y − μ_x + √β s(x, y)], over `k x d` `contenders` y.

    Without a `root_beta` it is the paper's, for this `delta` and a function of norm 1.
    """

    def __init__(
        self,
        model: FunctionalGP,
        contenders: Tensor,
        root_beta: float | None = None,
        delta: float = 0.05,
    ) -> None:
        super().__init__(model, contenders)
        check_numbers(delta, 1.0, root_beta=root_beta)
        paper = gaps.confidence_radius(self._belief.log_det(), delta, 1.0)
        self._root_beta = paper if root_beta is None else root_beta

    def _gap(self, mean: Tensor, variance: Tensor, cross: Tensor) -> Tensor:
        spread = gaps.spread(variance, cross, self._belief.covariance().diagonal())
        return gaps.confidence_gap(mean, self._belief.mean, spread, self._root_beta).clamp_min(0)


class RelaxedGap(ConfidenceGap):
    """−Δ for max_y UCB(y) − LCB(x). It shrinks only if the level of f is observed."""

    def _gap(self, mean: Tensor, variance: Tensor, cross: Tensor) -> Tensor:
        upper = gaps.upper_bound(
            self._belief.mean, self._belief.covariance().diagonal(), self._root_beta
        )
        return gaps.relaxed_gap(mean, variance, upper, self._root_beta).clamp_min(0)


class PosteriorGap(_Gap):
    """−Δ for E[max_y r_y − r_x] over `k x d` `contenders` y, from joint posterior `samples`."""

    def __init__(
        self, model: FunctionalGP, contenders: Tensor, samples: int = 512, seed: int = 0
    ) -> None:
        super().__init__(model, contenders)
        rng = np.random.default_rng(seed)
        self._regret = gaps.regret_shares(
            self._belief.mean, self._belief.root(), rng, samples
        ).sum()

    def _gap(self, mean: Tensor, variance: Tensor, cross: Tensor) -> Tensor:
        return gaps.posterior_gap(mean, self._belief.mean, self._regret)


class InformationGain(AcquisitionFunction):
    """The gain of reading `operator(X)` under `likelihood`: directed if `directions` are given.

    Args:
        operator: The functionals that an action reads, such as `kpm.functionals.gradient`.
        directions: J functionals to learn about, such as differences of plausible maximisers.
            Without them this is the full gain, log det(Σ⁻¹S).
        weights: The directions' shares, equal by default.
    """

    def __init__(
        self,
        model: FunctionalGP,
        operator: Callable[[Tensor], Functionals],
        likelihood: Likelihood,
        directions: Functionals | None = None,
        weights: Tensor | None = None,
    ) -> None:
        super().__init__(model)
        self._process, self._operator, self._likelihood = model._process, operator, likelihood
        self._target = None
        if directions is not None:
            projection = self._process.project(directions)
            ones = torch.ones_like(projection.mean)
            weights = ones if weights is None else weights
            self._target = Target(projection, ones.diag(), weights / weights.sum())

    @_batched
    def forward(self, X: Tensor) -> Tensor:
        return gain(self._process, [Measurement(self._operator(X), self._likelihood)], self._target)


class InformationRatio(AcquisitionFunction):
    """−log(Δ²/I) for single actions. Its maximiser is the choice of deterministic IDS."""

    def __init__(self, gap: ConfidenceGap | PosteriorGap, information: InformationGain) -> None:
        super().__init__(gap.model)
        self._gap, self._information = gap, information

    def forward(self, X: Tensor) -> Tensor:
        gap, information = -self._gap(X), self._information(X)
        return information.clamp_min(1e-300).log() - 2 * gap.clamp_min(1e-150).log()
