"""The default kernel and the priors on its hyperparameters, for inputs on the unit cube."""

from __future__ import annotations

import math
from functools import partial

import torch
from gpytorch.constraints import Positive
from gpytorch.kernels import Kernel, MaternKernel, RBFKernel, ScaleKernel
from gpytorch.priors import Prior
from torch import Tensor

from kpm.kernels.bowl import Bowl

DUEL_AMPLITUDE = 4.0
"""The expected size of a utility that is seen through duels alone, in units of their noise."""

LENGTHSCALE_SPREAD = 0.4, 0.25
"""That of each log lengthscale, and of all together: a few readings should not set them apart."""

SINGLE_SPREAD = 0.6
"""That of the one log lengthscale that a metric leaves to learn."""

AMPLITUDE_SPREAD = 2.0
"""That of the log variance, so the amplitude is within a factor e of what is expected."""

DEPTH, DEPTH_SPREAD = 3.0, 0.6
"""How far a bowl falls from its centre to a typical point, in amplitudes, and the spread."""

EVEN = 5
"""With this many knobs, a bowl and the stationary part are expected to have equal shares."""


class LogScalePrior(Prior):
    """Positive numbers whose logarithms are Gaussian about log `median`.

    Each has its own spread `own`, and all move together with the spread `shared`, so that what the
    data say about some lengthscales carries over to the others. The density is that of the
    logarithms, up to a constant, so the mode is the median.
    """

    def __init__(self, median: float, own: float, shared: float = 0.0) -> None:
        torch.nn.Module.__init__(self)
        torch.distributions.Distribution.__init__(self, validate_args=False)
        self.median, self.own, self.shared, self._transform = median, own, shared, None

    def log_prob(self, x: Tensor) -> Tensor:
        offset = x.log() - math.log(self.median)
        common = self.shared**2 / (self.own**2 + x.numel() * self.shared**2)
        pull = offset.sub(offset.sum(), alpha=common) if common else offset
        return (offset * pull).sum() * (-0.5 / self.own**2)

    def rsample(self, sample_shape: tuple[int, ...] = ()) -> Tensor:
        offset = self.own * torch.randn(sample_shape) + self.shared * torch.randn(())
        return self.median * offset.exp()

    def __repr__(self) -> str:
        return f"LogScalePrior(median={self.median}, own={self.own}, shared={self.shared})"


def on_log_scale(start: float) -> Positive:
    """A constraint under which the optimiser moves the logarithm."""
    return Positive(torch.exp, torch.log, torch.tensor(start, dtype=torch.float64))


def default_lengthscale(dimension: int, votes: bool = False) -> float:
    """Distances in the unit cube grow like √d, and so does this.

    The RBF kernel of `votes` reaches further than a Matérn kernel of the same lengthscale.
    """
    return (0.15 if votes else 0.18) * math.sqrt(dimension)


def default_kernel(
    dimension: int, votes: bool = False, size: float = 1.0, knobs: int = 0
) -> Kernel:
    """ARD Matérn-5/2 for readings of about unit size, or ARD RBF for `votes` alone.

    A vote says too little to resolve fine detail, so the smoother prior makes more of each. Nor can
    votes tell the lengthscales of many `knobs` apart: the mode would only fit their noise.
    """
    length, amplitude = default_lengthscale(dimension, votes), DUEL_AMPLITUDE if votes else 1.0
    family, (own, shared) = (
        RBFKernel if votes else partial(MaternKernel, nu=2.5),
        LENGTHSCALE_SPREAD,
    )
    own *= math.sqrt(1 - _bowl_share(knobs)) if votes else 1
    base = family(
        ard_num_dims=dimension,
        lengthscale_prior=LogScalePrior(length, own, shared),
        lengthscale_constraint=on_log_scale(length),
    )
    return _scaled(base, size * amplitude, knobs)


def smooth_kernel(length: float, amplitude: float, knobs: int = 0) -> Kernel:
    """RBF with one lengthscale, for points that a metric has made alike in every direction."""
    base = RBFKernel(
        lengthscale_prior=LogScalePrior(length, SINGLE_SPREAD),
        lengthscale_constraint=on_log_scale(length),
    )
    return _scaled(base, amplitude, knobs)


def _bowl_share(knobs: int) -> float:
    """It grows with them, since no study could find a bump every few lengthscales among many."""
    return knobs**2 / (knobs**2 + EVEN**2)


def _scaled(base: Kernel, amplitude: float, knobs: int) -> Kernel:
    """With any `knobs`, it gives up a share of its size to a bowl along so many axes."""
    share = _bowl_share(knobs)
    variance = (1 - share) * amplitude**2
    scale = {
        "outputscale_prior": LogScalePrior(variance, AMPLITUDE_SPREAD),
        "outputscale_constraint": on_log_scale(variance),
    }
    if not knobs:
        return ScaleKernel(base, **scale).double()
    curvature = share * DEPTH * amplitude * 12 / knobs  # a uniform knob has the variance 1/12
    prior = LogScalePrior(curvature, DEPTH_SPREAD)
    return Bowl(base, knobs, prior, on_log_scale(curvature), **scale).double()
