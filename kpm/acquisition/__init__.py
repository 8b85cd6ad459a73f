"""Gap estimates, information gains, the IDS distribution and the policies built on them."""

from kpm.acquisition.belief import Belief
from kpm.acquisition.functions import (
    ConfidenceGap,
    InformationGain,
    InformationRatio,
    PosteriorGap,
    RelaxedGap,
)
from kpm.acquisition.information import Directions
from kpm.acquisition.mixture import ids_distribution
from kpm.acquisition.policies import IDS, UCB, Aim, Decision, Greedy, Policy

__all__ = [
    "IDS",
    "UCB",
    "Aim",
    "Belief",
    "ConfidenceGap",
    "Decision",
    "Directions",
    "Greedy",
    "InformationGain",
    "InformationRatio",
    "Policy",
    "PosteriorGap",
    "RelaxedGap",
    "ids_distribution",
]
