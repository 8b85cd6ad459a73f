"""Queries and the favourite as the page draws them."""

from __future__ import annotations

import json
import logging
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kpm._checks import count, short
from kpm.app.web import forms, media
from kpm.app.web.measuring.contexts import boxes, spelled
from kpm.app.web.measuring.slips import Slip
from kpm.study import Items, Observation, Query, Real, Study
from kpm.study.internal import MAX_RECORDS, SIDES, Axis, Params, core_of, summary

TITLE = "Which is better?"

LEADERS = 10
"""The places of a ranking that the page shows."""

MAX_RANKED = 20_000
"""A larger space is not ranked on the page, where that would hold up the next question."""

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
        title: str = TITLE,
        budget: int | None = None,
    ) -> None:
        if render is not None and not callable(render):
            raise ValueError(f"render must be a function of params, not {short(render)}")
        self.core, self.render, self.title = core_of(study), render, str(title)
        file, definition = self.core.path, self.core.definition
        self.assets = Path(assets or (file.parent if file else ".")).expanduser().resolve()
        axes = definition.space.axes
        self.pictures = {name: axis.pictures for name, axis in axes.items() if axis.pictures}
        for pictures in self.pictures.values():
            for item, path in pictures.items():
                self._picture(item, path)
        kinds = definition.kinds.values()
        self.heading = {
            "name": file.name if file else "",
            "budget": None if budget is None else count("budget", budget, 1, MAX_RECORDS),
            "votes": all(map(forms.is_vote, kinds)),
            "listed": bool(definition.measured) or not all(map(forms.is_vote, kinds)),
            "named": any(map(forms.is_vote, kinds)),
            "study": self.core.history.identity,
            "stored": file is not None,
        }
        slips = [Slip(definition, name) for name in definition.kinds]
        entries = max(sum(math.prod(part.field.shape) for part in slip.parts) for slip in slips)
        self.largest_answer = 2**14 + 40 * entries

    def question(self, query: Query) -> dict[str, Any]:
        kind = self.core.definition.schema(query.feedback)
        title = "Which is best?" if self.title == TITLE and kind.points > 2 else self.title
        return {
            "study": self.core.history.identity,
            "id": query.id,
            "title": title if forms.is_vote(kind) else f"Measure: {kind.name}",
            "vote": forms.is_vote(kind),
            **(forms.ballot(kind) if forms.is_vote(kind) else {}),
            "invasive": kind.feedback.invasive,
            "options": [self._option(point) for point in query.points],
            "context": spelled(self.core, query.params),
            "fields": Slip(self.core.definition, query.feedback).describe(),
            "reason": query.reason,
            "why": {
                name: None if (value := getattr(query, name)) is None else f"{value:.3g}"
                for name in ("gap", "information", "probability")
            },
        }

    def reading(self, record: Observation) -> dict[str, Any]:
        """A line in the list of past readings."""
        slip, done = Slip(self.core.definition, record.feedback), record.status == "done"
        points = [
            ", ".join(f"{row['name']} = {row['text']}" for row in self._rows(point))
            for point in record.points
        ]
        if len(points) > 1:
            points = [f"{side.upper()}: {text}" for side, text in zip(SIDES, points, strict=False)]
        return {
            "id": record.id,
            "setting": " · ".join(points),
            "context": spelled(self.core, record.params),
            "result": forms.brief(slip.kind, record.result) if done else "failed",
            "noise": None if record.noise is None else summary.brief(record.noise),
            "limits": [
                {"text": text, "exceeded": exceeded}
                for text, exceeded in summary.limit_readings(slip.definition, record)
            ],
            "correctable": bool(slip.describe()),
        }

    def correction(self, record: Observation) -> dict[str, Any]:
        """A past reading's form, filled in."""
        slip = Slip(self.core.definition, record.feedback)
        return {
            "id": record.id,
            "fields": slip.describe(),
            "entries": slip.filled(record),
            "context": boxes(self.core, record.params),
            "failed": record.status == "failed",
            "seen": self.line(record),
        }

    def line(self, record: Observation) -> str:
        """What a past reading says, in one line."""
        limits = (text for text, _ in summary.limit_readings(self.core.definition, record))
        told = summary.outcome(self.core.definition, record)
        return "; ".join(filter(None, [told, *limits, spelled(self.core, record.params)]))

    def favourite(self, context: Callable[[], Params]) -> dict[str, Any] | None:
        """None until there is a result to go on."""
        from kpm.study import inspection

        kinds = self.core.definition.kinds
        if not summary.has_readings(self.core):
            return None
        try:
            present = context()
            best = self.core.best(self.core.definition.context(present))
            sure = inspection.sureness(self.core, present, best)
            ranking = self._ranking(present)
            limits = summary.limit_rows(self.core, best)
            voters = sorted(self.core.voters(), key=lambda voter: -voter.answers)
        except Exception as error:
            return {"fault": _explained("Cannot find the favourite", error)}
        figures = {}
        if not best.relative:
            figures["Expected value"] = " ± ".join(
                summary.rounded(x, best.std) for x in (best.mean, best.std)
            )
        if any(any(kind.has_units) for kind in kinds.values()):
            figures["Expected gap"] = f"{best.regret:.2g}"
        return {
            **self._option(best.params),
            "context": spelled(self.core, best.params),
            "settings": json.dumps(best.params, indent=2, ensure_ascii=False),
            "note": best.note.replace(inspection.about_careless(self.core.voters()), "").strip(),
            "voters": [vars(voter) for voter in voters],
            "ranking": ranking,
            "limits": [row._asdict() | {"exceeded": len(row.exceeded)} for row in limits],
            "sure": sure,
            "figures": figures,
        }

    def _ranking(self, context: Params) -> dict[str, Any] | None:
        definition = self.core.definition
        if definition.space.size > MAX_RANKED:
            return None
        table = self.core.ranking(definition.context(context))
        settings = table.index[:LEADERS].to_frame().to_dict("records")
        leaders = [
            {"name": summary.called(definition.space, params), "chance": chance}
            for params, chance in zip(settings, table["p_best"], strict=False)
        ]
        return {"leaders": leaders, "total": len(table)}

    def knobs(self) -> list[str]:
        """The parameters of a position, if it matters where the machine stands."""
        definition = self.core.definition
        return list(definition.space.chosen) if definition.max_step else []

    def _rows(self, params: Params) -> list[dict[str, Any]]:
        """What is chosen in a setting. Its context is not for anyone to set."""
        space = self.core.definition.space
        return [_row(name, space.axes[name], params[name]) for name in space.chosen]

    def _option(self, params: Params) -> dict[str, Any]:
        """A setting. With a `fault`, it could not be shown and must not be voted on."""
        space = self.core.definition.space
        items = [name for name, each in space.chosen.items() if isinstance(each, Items)]
        option = {
            "name": ", ".join(str(params[name]) for name in items),
            "rows": [row for row in self._rows(params) if [row["name"]] != items],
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


def _row(name: str, axis: Axis, value: Any) -> dict[str, Any]:
    """A real that varies has a `position` in its range."""
    varies = isinstance(axis.parameter, Real) and axis.size > 1
    position = float(axis.encode([value])[0, 0].clip(0, 1)) if varies else None
    return {"name": name, "text": summary.precisely(axis, value), "position": position}


def _explained(what: str, error: Exception) -> str:
    """For the page. The terminal gets it too, with the traceback if it looks like a bug."""
    expected = isinstance(error, ValueError | OSError)
    text = f"{what}: {error if expected else repr(error)}"
    log.warning("%s", text, exc_info=None if expected else error)
    return text
