"""Bayesian optimisation from gradients, duels and invasive measurements.

Names are imported on first use, so that recording a result never waits for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kpm._extras import DISTRIBUTION

if TYPE_CHECKING:
    from kpm import (
        acquisition,
        functionals,
        games,
        kernels,
        models,
        plot,
        problems,
        search,
        surrogates,
    )
    from kpm.acquisition import IDS, UCB
    from kpm.app.web import serve
    from kpm.feedback.builder import FunctionalBuilder
    from kpm.feedback.fields import Field
    from kpm.integrations.scipy import minimize
    from kpm.search import Top
    from kpm.study import (
        Best,
        Choice,
        Clock,
        Comparison,
        Context,
        Duel,
        Feedback,
        Gradient,
        Hessian,
        Imported,
        Integer,
        Items,
        Limit,
        Linear,
        Match,
        Numbers,
        Observation,
        Outcome,
        Outputs,
        Pick,
        Prediction,
        Query,
        Rank,
        Real,
        Screen,
        Silent,
        Stencil,
        Study,
        Value,
    )

__all__ = [
    "IDS",
    "UCB",
    "Best",
    "Choice",
    "Clock",
    "Comparison",
    "Context",
    "Duel",
    "Feedback",
    "Field",
    "FunctionalBuilder",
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
    "Top",
    "Value",
    "acquisition",
    "functionals",
    "games",
    "kernels",
    "minimize",
    "models",
    "plot",
    "problems",
    "search",
    "serve",
    "surrogates",
]

_HOMES = {
    "Field": "feedback.fields",
    "FunctionalBuilder": "feedback.builder",
    "IDS": "acquisition",
    "Top": "search",
    "UCB": "acquisition",
    "minimize": "integrations.scipy",
    "serve": "app.web",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(DISTRIBUTION)
    if name not in __all__:
        raise AttributeError(f"module 'kpm' has no attribute {name!r}")
    if name.islower() and name not in _HOMES:
        return import_module(f"kpm.{name}")
    return getattr(import_module(f"kpm.{_HOMES.get(name, 'study')}"), name)


def __dir__() -> list[str]:
    return __all__
