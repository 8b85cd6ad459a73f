"""GPyTorch kernels between linear functionals: M = A B*."""

from kpm.kernels.features import FeatureKernel
from kpm.kernels.observation import DerivativeKernel, DuelingKernel, FunctionalKernel

__all__ = ["DerivativeKernel", "DuelingKernel", "FeatureKernel", "FunctionalKernel"]
