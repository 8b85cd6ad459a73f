"""Studies: spaces, kinds of feedback, ask and tell, storage. Importing this needs no torch."""

from kpm.feedback.base import Feedback
from kpm.feedback.choices import Pick, Rank
from kpm.feedback.fields import Numbers, Outcome
from kpm.feedback.kinds import Duel, Gradient, Hessian, Screen, Silent, Value
from kpm.feedback.limit import Limit
from kpm.feedback.offsets import Stencil
from kpm.feedback.outputs import Match, Outputs
from kpm.feedback.records import Best, Comparison, Imported, Observation, Prediction, Query
from kpm.space.clock import Clock
from kpm.space.constraints import Linear
from kpm.space.parameters import Choice, Context, Integer, Items, Real
from kpm.study.study import Study

__all__ = [
    "Best",
    "Choice",
    "Clock",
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
    "Match",
    "Numbers",
    "Observation",
    "Outcome",
    "Outputs",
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
