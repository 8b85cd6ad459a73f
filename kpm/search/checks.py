"""Asking for a reading again, where the model cannot tell what to make of it."""

from __future__ import annotations

import numpy as np

from kpm.feedback.records import Observation
from kpm.search.situation import Situation
from kpm.surrogates.ensemble import outliers
from kpm.surrogates.ensemble.recipes import LOCAL
from kpm.surrogates.fit import Fit, descends

NOISY = 0.03
"""A learned noise of this share of the values' size changes what is recommended."""

FAILURES, STEPS = 2, 5
"""A descent takes readings as exact. It makes sure after so many steps that gain nothing, or after
so many more than there are parameters."""

PATIENCE = 8
"""Before this many results, and twice as many as parameters, a learned noise means little."""


def repeat(fit: Fit, situation: Situation) -> tuple[Observation, str] | None:
    """A result to measure again, and why."""
    if situation.pending or fit.beam or not fit.spec.definition.fit:
        return None
    if descends(fit.state):
        state, data = fit.state.members[LOCAL], fit.data
        due = state.failures >= FAILURES or data.told >= fit.spec.definition.space.width + STEPS
        if data.exact is not None or not state.exact or not due:
            return None
        return _again(situation.done[data.owners[(data.points == state.centre).all(1).argmax()]])
    due = fit.spec.descends and fit.data.told == fit.spec.definition.space.width + STEPS
    if due and fit.limits is not None and fit.limits.may_be_exact:
        return _again(situation.done[-1])  # the margin that is kept from a limit depends on it
    member = fit.broad
    for result in member.state.wild:
        if not fit.data.exact and outliers.needs_checking(member, result):
            record = situation.done[result]
            return record, f"A check: query {record.id} disagrees with the rest."
    data, space = fit.data, fit.spec.definition.space
    if data.exact is not None or data.told < max(PATIENCE, 2 * space.width):
        return None
    noises = [
        readings.likelihood.noise_std or 0.0
        for field, readings in zip(member.fields, member.model.readings, strict=True)
        if fit.spec.value_fields.get(field.kind) == field.field
    ]
    if max(noises, default=0.0) < NOISY or member.name != fit.state.answer:
        return None
    record = situation.done[int(np.nanargmax(fit.spec.sign * data.values))]
    return record, f"A check: is the scatter about query {record.id} noise, or the objective's?"


def _again(record: Observation) -> tuple[Observation, str]:
    return record, f"A check: is query {record.id} read the same again, or is there noise?"
