"""The kernel for a structure: a force field with unknown coefficients, and what that leaves."""

from __future__ import annotations

import math

import torch
from gpytorch.kernels import Kernel, LinearKernel, MaternKernel, ScaleKernel

from kpm.functionals import gradient
from kpm.integrations.ase.chemistry import Angles, ForceField, Shape
from kpm.integrations.ase.features import InverseDistances
from kpm.kernels import FeatureKernel
from kpm.models import FunctionalGP, Gaussian, Readings
from kpm.models.fitting import log_posterior
from kpm.models.priors import on_log_scale
from kpm.study.internal import Array

LENGTH = 1.1
"""The lengthscale in inverse distances. Fitting it saves no force calls, and slows each step."""

PAIRS = 60
"""Beyond so many pairs the lengthscale grows like their root, as distances between points do."""

AMPLITUDES = (10.0, 1.0, 0.1, 0.01, 1e-3, 1e-4)
"""The variance of the energy's slope along a feature, in eV²: from that of a chemical bond, which
a search assumes, to what is left where the force field explains all but the noise."""

COEFFICIENTS = 100.0
"""The variance of the force field's coefficients: so large that the forces alone decide them."""


def kernel_on(pairs: InverseDistances, amplitude: float = AMPLITUDES[0]) -> Kernel:
    angles, length = Angles(pairs), LENGTH * max(len(pairs.bond) / PAIRS, 1) ** 0.5
    variance = 0.6 * amplitude * length**2  # a Matérn-5/2 slope has 5/3 of it over length²
    base = MaternKernel(lengthscale_constraint=on_log_scale(length))
    rest = ScaleKernel(base, outputscale_constraint=on_log_scale(variance))
    field = LinearKernel(variance_constraint=on_log_scale(COEFFICIENTS))
    shape = Shape(angles) if len(angles.legs) else pairs
    return (FeatureKernel(shape, rest) + FeatureKernel(ForceField(angles), field)).double()


def likeliest_kernel(pairs: InverseDistances, x: Array, slopes: Array, stds: Array) -> Kernel:
    """With the amplitude of most evidence, given `n x d` slopes at `x` with n noise `stds`.

    The less the force field leaves, the more it averages the noise over atoms as well as calls.
    """
    rows, values = gradient(torch.tensor(x)).flatten(), torch.tensor(slopes).flatten()
    readings = [
        Readings(rows, values, Gaussian(torch.tensor(stds**2).repeat_interleave(x.shape[1])))
    ]
    most, best = -math.inf, kernel_on(pairs)
    for kernel in (kernel_on(pairs, amplitude) for amplitude in AMPLITUDES):
        if (evidence := log_posterior(FunctionalGP(readings, kernel))) <= most:
            break
        most, best = evidence, kernel
    return best
