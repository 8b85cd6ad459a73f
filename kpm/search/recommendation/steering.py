"""The recommendation of a study that follows a beam."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kpm.feedback.offsets import offset_columns
from kpm.feedback.records import Best
from kpm.search.aiming import Aim
from kpm.search.recommendation import notes
from kpm.search.region import PROBABLE, Region
from kpm.search.situation import Situation
from kpm.space.parameters import Array
from kpm.surrogates.beam import dynamics
from kpm.surrogates.beam.beam import Beam
from kpm.surrogates.fit import Fit

UNSETTLED = 0.25
"""An expected loss of this share of the peak means that the beam's place is not known."""

LIKELY = 0.5
"""From this chance on, a mounting is spoken of."""

OUTRIGHT = 5.0
"""A map with an entry so many times its calibration from the identity contradicts the offsets."""

VAGUE = 0.25
"""A map whose entries may err by more than this, on the unit cube, is said to be unsettled."""

LATELY, TRIED = 3, 256
"""How many of the latest results may be called unexplained, and how many may be the best tried."""


def best(fit: Fit, beam: Beam, situation: Situation, note: str) -> Best:
    """`note` is what is to be said already."""
    region, context = Region.of(fit, situation, PROBABLE), situation.context
    space, kinds = region.space, fit.spec.definition.kinds
    aim = Aim(beam, region, np.random.default_rng([situation.seed, 0]))
    params = space.decode(aim.contenders[:1], context)[0]
    mean, std = beam.moments(space.encode([params]), None, space)[:, 0].tolist()
    ran = [r for r in situation.done if not kinds[r.feedback].feedback.invasive] or situation.done
    settings = [{**r.params, **context} for r in ran[-TRIED:] if space.contains(r.params)]
    unit_x = space.encode(settings)
    (allowed,) = region.limits.allowed(unit_x, context).nonzero()
    if fit.limits is not None and len(allowed):
        allowed = allowed[fit.limits.probability(unit_x[allowed]) >= PROBABLE]
    shares = aim.weight @ beam.shares(aim.draws, unit_x[allowed])
    tried = settings[allowed[shares.argmax()]] if len(allowed) else None
    note = " ".join(
        [*notes.limits(fit, aim.contenders[0]), *([note] if note else _reasons(beam, aim))]
    )
    return Best(params, mean, std, aim.regret * abs(beam.scales.height), tried, False, note)


def _reasons(beam: Beam, aim: Aim) -> Iterator[str]:
    if not beam.found:
        yield "No image has shown the whole beam yet."
        return
    if aim.regret > UNSETTLED:
        yield "Where the beam is now is not settled."
    for name, view in beam.rig.views.items():
        error = np.abs(beam.map(name) - np.eye(beam.rig.knobs)).max()
        if beam.chance(dynamics.REMOUNTED) > LIKELY and error > OUTRIGHT * view.calibration:
            yield (
                f"The readings contradict the offsets of {name!r}: is an axis flipped or swapped? "
                "The map that calibration() gives is used in their place."
            )
    if beam.chance(dynamics.MISAIMED) > LIKELY:
        yield "The meter contradicts the images: it does not peak where they centre the beam."
    if any(beam.unexplained[-LATELY:]):
        yield "One of the latest results contradicts the rest, and is passed over."


def calibration(fit: Fit) -> dict[str, Array]:
    """For each screen, the map from its offsets to the true ones, in the user's units."""
    definition, maps = fit.spec.definition, {}
    space = definition.space
    free = [name for name, at in space.columns.items() if space.continuous[at].all()]
    for name, kind in definition.kinds.items():
        if kind.offsets is None:
            continue
        names = offset_columns(kind.offsets, space)
        maps[name] = np.eye(len(names))
        if fit.beam is not None:
            spans = np.array([space.axes[each].span for each in free])
            at = [names.index(each) for each in free]
            maps[name][np.ix_(at, at)] = fit.beam.map(name) * spans / spans[:, None]
    return maps


def unsettled(fit: Fit) -> str:
    """A warning if a map is little more than a guess: aligning may need only a part of it."""
    if (beam := fit.beam) is None:
        return ""
    names = ", ".join(repr(name) for name in beam.rig.views if beam.map_error(name) > VAGUE)
    return names and (
        f"The map of {names} is not settled, and may be far off. "
        "Add an image that shows the beam after moving each knob."
    )
