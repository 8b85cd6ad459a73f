"""Gap estimates, information gains, the IDS distribution and the policies built on them."""

from kpm.acquisition.functions import (
    ConfidenceGap,
    InformationGain,
    InformationRatio,
    PosteriorGap,
    RelaxedGap,
)
from kpm.acquisition.mixture import ids_distribution
from kpm.acquisition.policies import IDS, UCB

__all__ = [
    "IDS",
    "UCB",
    "ConfidenceGap",
    "InformationGain",
    "InformationRatio",
    "PosteriorGap",
    "RelaxedGap",
    "ids_distribution",
]
