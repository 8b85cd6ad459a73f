"""Past readings: listing them, correcting one, and doubting a new one."""

from __future__ import annotations

import logging
from typing import Any

from kpm.app.web import forms
from kpm.app.web.measuring.slips import Told
from kpm.study import Observation, Query, Study
from kpm.study.internal import Core, core_of

log = logging.getLogger("kpm")


def surprise(core: Core, query: Query, result: Any) -> str:
    """Why the model finds this result wild, or "". It may fit, so hold none of the locks."""
    from kpm.study import inspection

    return inspection.surprise(core, query, result)


def doubt(core: Core, query: Query, result: Any) -> str:
    """The `surprise`, if it can be had. A fault in the model must not cost a reading."""
    try:
        return surprise(core, query, result)
    except Exception as error:
        log.warning("cannot check the reading against the model: %s", error)
        return ""


class Readings:
    """A study's readings. A correction is a new record, listed in the place of the old one."""

    def __init__(self, study: Study, run: str) -> None:
        self.study, self.core, self.run = study, core_of(study), run

    def listed(self) -> list[Observation]:
        """The readings and failures that count, in the order in which they were first taken."""
        kinds, limits = self.core.definition.kinds, self.core.definition.measured
        with self.core.history.current() as history:
            first: dict[int, int] = {}
            for old, new in self._corrections().items():
                first[new] = first.get(old, old)
            records = [*history.done, *history.failed.values()]
        readings = [each for each in records if limits or not forms.is_vote(kinds[each.feedback])]
        return sorted(readings, key=lambda each: first.get(each.id, each.id))

    def latest(self, number: int) -> Observation:
        """This record, or the correction that has taken its place."""
        with self.core.history.current() as history:
            corrections = self._corrections()
            while number in corrections:
                number = corrections[number]
            return history.find(number)

    def correct(self, number: int, told: Told) -> Observation:
        """Give a reading or a failure other numbers, or raise ValueError if it is withdrawn."""
        with self.core.unmoved():
            if (old := self.latest(number)).status not in ("done", "failed"):
                raise ValueError(f"Not recorded: that reading is {old.status}.")
            self.study.retract(old)
            again = self.core.ask_again(old, self.run)
            new = self.study.tell(again, **told._asdict(), shown=old.shown)
            pairs = [*self._corrections().items(), (old.id, new.id)]
            self.core.keep_receipt("corrections", {"pairs": pairs})
        return new

    def _corrections(self) -> dict[int, int]:
        return dict((self.core.receipt("corrections") or {"pairs": []})["pairs"])
