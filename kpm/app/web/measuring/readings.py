"""Past readings: listing them, and doubting a new one."""

from __future__ import annotations

import logging
from typing import Any

from kpm.app.web import forms
from kpm.study import Observation, Query
from kpm.study.internal import Core

log = logging.getLogger("kpm")


def doubt(core: Core, query: Query, result: Any, readings: dict[str, Any]) -> str:
    """Why the model finds these numbers wild, or "". It may fit, so hold none of the locks."""
    from kpm.study import inspection

    try:
        return inspection.surprise(core, query, result, readings)
    except Exception as error:  # a fault in the model must not cost a reading
        log.warning("cannot check the reading against the model: %s", error)
        return ""


def listed(core: Core) -> list[Observation]:
    """The readings and failures that count, by id."""
    kinds, limits = core.definition.kinds, core.definition.measured
    with core.history.current() as history:
        records = [*history.done, *history.failed.values()]
    readings = [each for each in records if limits or not forms.is_vote(kinds[each.feedback])]
    return sorted(readings, key=lambda each: each.id)
