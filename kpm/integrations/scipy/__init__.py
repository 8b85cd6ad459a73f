"""A study behind SciPy's interface for minimisers."""

from kpm.integrations.scipy.method import minimize

__all__ = ["minimize"]
