"""From results to a posterior: surrogates, which wrap one another, and the fits that they make."""

from kpm.surrogates.dataset import Dataset
from kpm.surrogates.fit import Fit, Member, Surrogate
from kpm.surrogates.gp import GP, Likeliest
from kpm.surrogates.local import Local
from kpm.surrogates.local_gp import LocalGP
from kpm.surrogates.outputs.composite import Composite
from kpm.surrogates.restarts import Restarts

__all__ = [
    "GP",
    "Composite",
    "Dataset",
    "Fit",
    "Likeliest",
    "Local",
    "LocalGP",
    "Member",
    "Restarts",
    "Surrogate",
]
