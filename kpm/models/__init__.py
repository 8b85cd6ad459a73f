"""GPyTorch models and likelihoods: the posterior of any functional."""

from kpm.models.fitting import Evidence
from kpm.models.gp import FunctionalGP
from kpm.models.likelihoods import Gaussian, Likelihood, Readings
from kpm.models.probit import Probit

__all__ = ["Evidence", "FunctionalGP", "Gaussian", "Likelihood", "Probit", "Readings"]
