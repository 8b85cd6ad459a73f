"""GPyTorch kernels between linear functionals: M = A B*."""

from kpm.kernels.observation import DerivativeKernel, DuelingKernel, FunctionalKernel

__all__ = ["DerivativeKernel", "DuelingKernel", "FunctionalKernel"]
