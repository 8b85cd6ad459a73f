"""The first queries, which spread out until the readings have given the model a scale."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from kpm.acquisition.policies import UCB
from kpm.study.planning.candidates import CandidateSearch
from kpm.study.records import Observation
from kpm.study.space.parameters import Array
from kpm.study.storage.history import History
from kpm.study.surrogate.fitter import Fit
from kpm.study.surrogate.observation_model import ObservationModel

REASON = "A first look, away from the settings so far: the model needs something to go on."


def kind(fit: Fit) -> ObservationModel | None:
    """The kind that reads most for its cost, or None once the opening is over.

    Readings with units need a row for each parameter, up to 10. Those without need just one.
    While all numbers read are the same, they have no scale: then the kinds that read numbers share
    the time, since one may vary where another does not.
    """
    learner, space = fit.learner, fit.learner.definition.space
    rows = sum(len(readings.functionals) for readings in fit.model.readings)
    enough = min(len(space.chosen), 10, space.size - 1) if learner.has_units else 1
    if fit.scaling.scale and rows >= max(enough, 1):
        return None
    cautious = isinstance(learner.policy, UCB)  # it never stops production
    sensors = [
        sensor
        for sensor in learner.sensors.values()
        if sensor.tallies and not (cautious and sensor.kind.feedback.invasive)
    ]
    if fit.scaling.scale:
        return max(sensors, key=lambda s: learner.height[s.kind.name] / _cost(s), default=None)
    numeric = [s for s in sensors if any(field._has_units for field in s.kind.fields)]
    return min(numeric, key=lambda s: len(s.tallies[0]) * _cost(s), default=None)


def _cost(sensor: ObservationModel) -> float:
    return sensor.kind.feedback.cost


def goal(fit: Fit, history: History) -> str:
    """The study's goal, except that a first invasive look is checked before production trusts it.

    One image agrees with itself however wrong its calibration, and may show a side lobe for the
    peak. So the query after it is the most informative one, whatever it loses.
    """
    definition = fit.learner.definition
    invasive = {kind.name for kind in definition.feedback if kind.invasive}
    standing = [*history.done, *history.pending.values()] if invasive and definition.fit else []
    looks = [record.id for record in standing if record.feedback in invasive]
    unchecked = len(looks) == 1 and not any(r.reason and r.id > looks[0] for r in standing)
    return "best" if unchecked else definition.goal


def points(
    search: CandidateSearch, sensor: ObservationModel, pending: Sequence[Observation], first: bool
) -> Array:
    """Each is the best of a few random settings: far from the others, and from the walls.

    The very first is the study's start, or else lies near the middle.
    """
    region, start = search.region, search.fit.learner.definition.start
    space = region.space
    busy = space.encode([point for record in pending for point in record.points])
    taken = np.vstack([search.tried[-256:], region.failed, busy])
    options, chosen = region.safe(region.spread(256, search.rng)), []
    if first and start is not None:
        chosen = list(region.admit(space.encode([{**start, **region.context}])))
    while len(chosen) < sensor.kind.feedback.points:
        others = np.vstack([taken, *chosen])
        if len(others):
            fresh = options[~region.same(options, others).any(1)]
        else:
            fresh = region.admit(np.where(space.continuous, 0.25 + options / 2, options))
        if not len(fresh) and chosen:
            fresh = options[~region.same(options, np.array(chosen), 1e-9).any(1)]
        few = (fresh if len(fresh) else options)[:16]
        room = np.linalg.norm(few[:, None] - others, axis=-1).min(1, initial=np.inf)
        wall = 1 - 2 * np.sqrt(((few - 0.5) ** 2 * space.continuous).mean(1))
        chosen.append(few[np.minimum(room, wall).argmax()])
    return np.array(chosen)
