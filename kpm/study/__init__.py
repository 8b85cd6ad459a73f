"""Studies: spaces, kinds of feedback, ask and tell, storage. Importing this needs no torch."""

from kpm.study.feedback.base import Feedback
from kpm.study.feedback.choices import Pick, Rank
from kpm.study.feedback.fields import Numbers, Outcome
from kpm.study.feedback.kinds import Duel, Gradient, Hessian, Screen, Silent, Value
from kpm.study.feedback.limit import Limit
from kpm.study.feedback.offsets import Stencil
from kpm.study.records import Best, Comparison, Imported, Observation, Prediction, Query
from kpm.study.space.constraints import Linear
from kpm.study.space.parameters import Choice, Context, Integer, Items, Real
from kpm.study.study import Study

__all__ = [
    "Best",
    "Choice",
    "Comparison",
    "Context",
    "Duel",
    "Feedback",
    "Gradient",
    "Hessian",
    "Imported",
    "Integer",
    "Items",
    "Limit",
    "Linear",
    "Numbers",
    "Observation",
    "Outcome",
    "Pick",
    "Prediction",
    "Query",
    "Rank",
    "Real",
    "Screen",
    "Silent",
    "Stencil",
    "Study",
    "Value",
]
