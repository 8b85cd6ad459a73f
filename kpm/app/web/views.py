"""Queries and the favourite as the page draws them."""

from __future__ import annotations

import logging
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from kpm.app.web import forms, media
from kpm.study.checks import count, short
from kpm.study.records import Best, Query
from kpm.study.space.parameters import Items, Parameter, Real
from kpm.study.space.space import Params
from kpm.study.storage.history import MAX_RECORDS
from kpm.study.study import Study
from kpm.study.summary import has_readings

log = logging.getLogger("kpm")


class Views:
    """Turns a study's records into JSON. The arguments are those of `serve`.

    Attributes:
        heading: What stays the same on every screen.
        largest_answer: The most bytes that a filled form can need.
    """

    def __init__(
        self,
        study: Study,
        render: Callable[[Params], Any] | None = None,
        assets: str | os.PathLike[str] | None = None,
        title: str = "Which is better?",
        budget: int | None = None,
    ) -> None:
        if render is not None and not callable(render):
            raise ValueError(f"render must be a function of params, not {short(render)}")
        self.study, self.render, self.title = study, render, str(title)
        file, definition = study._history.database.path, study._definition
        self.assets = Path(assets or (file.parent if file else ".")).expanduser().resolve()
        self.pictures = {
            name: dict(zip(items.options, items._pictures, strict=True))
            for name, items in definition.space.parameters.items()
            if isinstance(items, Items) and items._pictures
        }
        for pictures in self.pictures.values():
            for item, path in pictures.items():
                self._picture(item, path)
        kinds = definition.kinds.values()
        self.heading = {
            "name": file.name if file else "",
            "budget": None if budget is None else count("budget", budget, 1, MAX_RECORDS),
            "votes": all(map(forms.is_vote, kinds)),
        }
        entries = max(sum(math.prod(field.shape) for field in kind.fields) for kind in kinds)
        self.largest_answer = 2**14 + 40 * entries

    def question(self, query: Query) -> dict[str, Any]:
        kind, reals = self.study._kind(query.feedback), list(self.study._definition.space.reals)
        return {
            "study": query._study,
            "id": query.id,
            "title": self.title if forms.is_vote(kind) else f"Measure: {kind.name}",
            "vote": forms.is_vote(kind),
            "invasive": kind.feedback.invasive,
            "options": [self._option(point) for point in query.points],
            "fields": [forms.describe(field, len(query.points), reals) for field in kind.fields],
            "reason": query.reason,
            "why": {
                name: None if (value := getattr(query, name)) is None else f"{value:.3g}"
                for name in ("gap", "information", "probability")
            },
        }

    def favourite(self, context: Callable[[], Params]) -> dict[str, Any] | None:
        """None until there is a result to go on."""
        kinds = self.study._definition.kinds
        if not has_readings(self.study):
            return None
        try:
            present = context()
            best = self.study.best(context=present)
            sure = _sureness(self.study, best, present)
        except Exception as error:
            return {"fault": _explained("Cannot find the favourite", error)}
        figures = {}
        if not best.relative:
            figures["Expected value"] = " ± ".join(
                _rounded(x, best.std, 2) for x in (best.mean, best.std)
            )
        if any(field._has_units for kind in kinds.values() for field in kind.fields):
            figures["Expected gap"] = f"{best.regret:.2g}"
        return {**self._option(best.params), "sure": sure, "figures": figures}

    def _option(self, params: Params) -> dict[str, Any]:
        """A setting. With a `fault`, it could not be shown and must not be voted on."""
        parameters = self.study._definition.space.parameters
        items = [name for name, each in parameters.items() if isinstance(each, Items)]
        option = {
            "name": ", ".join(str(params[name]) for name in items),
            "rows": [_row(n, p, params[n]) for n, p in parameters.items() if [n] != items],
            "media": [],
            "fault": None,
        }
        try:
            things = [
                self._picture(params[n], paths[params[n]]) for n, paths in self.pictures.items()
            ]
            things += [self.render(dict(params))] if self.render else []
            return {**option, "media": [media.show(thing) for thing in things]}
        except Exception as error:
            return {**option, "fault": _explained("Cannot show this", error)}

    def _picture(self, item: Any, path: str) -> Path:
        """A study file may come from anyone, so the paths in it are held to the assets folder."""
        file = (self.assets / path).resolve()
        try:
            if not file.is_relative_to(self.assets):
                raise ValueError(f"{path} lies outside {self.assets}")
            media.file_format(file)
        except ValueError as error:
            raise ValueError(
                f"the picture of {item!r}: {error}. If the pictures are elsewhere, give their "
                "folder as assets"
            ) from None
        return file


def _sureness(study: Study, best: Best, context: Params) -> float:
    """The favourite's expected share of the way from an average setting to the optimum."""
    from kpm.study.planning.candidates import CandidateSearch

    with study._model_lock:
        fit, rng = study._fit(), np.random.default_rng(0)
        search = CandidateSearch(fit, study._history, context, rng)
        top = fit.mean(study._definition.space.encode([best.params]))[0]
        gain = float(top - fit.mean(search.region.spread(256, rng)).mean()) * abs(fit.unit)
    return gain / (gain + best.regret) if gain > 0 else 0.0


def _row(name: str, parameter: Parameter, value: Any) -> dict[str, Any]:
    """A real is shown to a thousandth of its range or better, with its `position` in that range."""
    if not isinstance(parameter, Real):
        return {"name": name, "text": str(value), "position": None}
    span = parameter._span * (value if parameter.log else 1)
    text = f"{value:.15g}" if parameter.step else _rounded(value, span, 4)
    position = float(parameter._encode([value])[0, 0].clip(0, 1))
    return {"name": name, "text": text, "position": position}


def _rounded(value: float, scale: float, digits: int) -> str:
    """`value` to the place of the last of `scale`'s first few `digits`."""
    places = digits - 1 - math.floor(math.log10(max(scale, 1e-12 * abs(value), 1e-300)))
    value = round(value, places) + 0.0
    return f"{value:.{places}f}" if 0 <= places <= 6 else f"{value:.15g}"


def _explained(what: str, error: Exception) -> str:
    """For the page. The terminal gets it too, with the traceback if it looks like a bug."""
    expected = isinstance(error, ValueError | OSError)
    text = f"{what}: {error if expected else repr(error)}"
    log.warning("%s", text, exc_info=None if expected else error)
    return text
