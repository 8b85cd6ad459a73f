"""The specification of a model of some other function on a study's space."""

from __future__ import annotations

from dataclasses import replace

from kpm.feedback.base import Feedback
from kpm.feedback.offsets import Stencil
from kpm.surrogates.spec import ModelSpec


def beside(spec: ModelSpec, feedback: Feedback, objective: Stencil | None = None) -> ModelSpec:
    """With this one kind, and the default kernel."""
    definition = replace(
        spec.definition, feedback=[feedback], objective=objective, maximize=True, goal="cumulative",
        policy=None, kernel=None, fit=True, constraints=[], max_step={}, prior=None,
    )  # fmt: skip
    return ModelSpec(definition, spec.device)
