"""Whether the kinds of a study, under its Gaussian process, tell of one and the same function."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from kpm.feedback.offsets import on_cube
from kpm.models.fitting import refit
from kpm.search.situation import Situation
from kpm.surrogates.beam.rig import spanned
from kpm.surrogates.beam.spots import Camera, NoSpot
from kpm.surrogates.ensemble.member import Member
from kpm.surrogates.ensemble.recipes import PLAIN
from kpm.surrogates.fit import Fit
from kpm.surrogates.state import MemberState

APART = 4.0
"""A reading is at odds with a forecast from this many standard deviations away."""

GROSS = 0.3
"""And from this share of the range of the screens: less is a rough model, not a contradiction."""

FEWEST, SHARE = 2, 0.2
"""So many of a meter's readings must be at odds, and this share. One may be a slip."""

STEPS = 15
"""Those of the fit to the screens alone, which need only be rough."""

QUARTILE = 0.45
"""The lower quartile of the distance between two readings, in units of their noise."""


class Contradiction(NamedTuple):
    """What is to be said, and the `size` of the disagreement in the objective's units."""

    note: str = ""
    size: float = 0.0


def missed(fit: Fit, situation: Situation) -> str:
    """A note if there are images, and each shows noise alone."""
    kinds = fit.spec.definition.kinds
    offsets = {name: kind.offsets for name, kind in kinds.items() if kind.offsets is not None}
    images = [record for record in situation.done if record.feedback in offsets]
    if not images or (fit.beam is not None and fit.beam.found):
        return ""
    for record in images:
        pixels = on_cube(offsets[record.feedback], fit.spec.definition.space)
        pixels = pixels[:, np.ptp(pixels, axis=0) > 0]
        image = fit.spec.sign * np.array(record.result, dtype=float).ravel()
        if not pixels.size or Camera(pixels @ spanned(pixels).T).spot(image) is not NoSpot.BLANK:
            return ""
    return "Every screen so far has missed the beam: is it on, and within the bounds?"


def unlearned(fit: Fit) -> str:
    """A note if a calibration was asked for, and the results do not allow it."""
    asked = any(kind.options().get("calibration") for kind in fit.spec.definition.kinds.values())
    return "The results are not those of one spot, so the offsets are taken as they are." * asked


def contradiction(fit: Fit) -> Contradiction:
    """Between a meter and the screens, from which alone its readings are forecast.

    A model of both would bend its lengthscales and its noise until they agreed.
    """
    spec, kinds = fit.spec, fit.spec.definition.kinds
    screens = [field for field in fit.data.fields if kinds[field.kind].offsets is not None]
    meters = [f for f in fit.data.fields if f.has_units and kinds[f.kind].offsets is None]
    if not screens or not (meters := [f for f in meters if len(f.results) >= FEWEST]):
        return Contradiction()
    member = Member(spec, fit.data._replace(fields=screens), PLAIN, MemberState(), rescale=True)
    if not member.scaling.scale:
        return Contradiction()
    if spec.definition.fit:
        refit(member.model, STEPS)
    process, (centre, scale) = member.process, member.scaling
    extent = np.ptp(np.concatenate([f.rows.mean.cpu().numpy() for f in screens])) / scale
    for field in meters:
        readings = field.readings(member.own, centre, scale * spec.sign)
        rows = process.project(readings.functionals)
        errors = (readings.values - rows.mean).cpu().numpy()
        noise: Any = np.quantile(np.abs(np.diff(errors)), 0.25) / QUARTILE
        if field.rows.noise is not None:
            noise = field.rows.noise.cpu().numpy() / scale
        doubt = np.sqrt(process.variance(rows).clamp_min(0).cpu().numpy() + noise**2)
        odd = np.abs(errors) > np.maximum(APART * doubt, GROSS * extent)
        if odd.sum() >= max(FEWEST, SHARE * len(odd)):
            size = float(np.sqrt(np.mean(errors[odd] ** 2))) * abs(member.unit)
            names = " and ".join(map(repr, dict.fromkeys(f.kind for f in screens)))
            note = f"{field.kind!r} contradicts {names} by about {size:.2g}"
            return Contradiction(f"{note}: check the offsets and the units.", size)
    return Contradiction()
