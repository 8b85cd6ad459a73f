"""The way back, when a run of `Study.optimize` meets a fault or Ctrl-C."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

from kpm.feedback.limit import is_past, values_read
from kpm.feedback.records import Observation, Query
from kpm.space.space import Params
from kpm.study.core import Core

log = logging.getLogger("kpm")


class Retreat:
    """Keeps track of where a run has sent the knobs, and of the last good setting."""

    def __init__(self, core: Core, restore: Callable[[Params], Any] | None) -> None:
        self._core, self._restore = core, restore
        self._sent: Params | None = None
        self._good, self._restored = self._last_good(), False

    def _last_good(self) -> Params | None:
        """Before the run. Results added before the first query may be old, so `start` overrules."""
        with self._core.history.current() as history:
            move, start = history.last_move, self._core.definition.start
            done = [each for each in history.done if move is None or move.precedes(each.id)]
            done = list(filter(self._is_within, done))
            if move is None and start and not any(r.reason for r in history.records.values()):
                return start
        if done:
            return self._knobs(done[-1].points[-1])
        return self._knobs(move.places[-1]) if move and move.places else start

    def _is_within(self, record: Observation) -> bool:
        """Whether no reading at its last point has passed a limit."""
        limits = self._core.definition.measured.values()
        return not any(is_past(each, x) for each in limits for x in values_read(each, record)[-1:])

    def _knobs(self, point: Params) -> Params:
        return {name: point[name] for name in self._core.definition.space.chosen}

    def sending(self, query: Query) -> None:
        self._sent, self._restored = self._knobs(query.points[-1]), False

    def ended(self, outcome: Observation) -> None:
        if outcome.status == "done" and self._is_within(outcome):
            self._good = self._knobs(outcome.points[-1])

    def go_back(self) -> None:
        """Call `restore`, once at most after each query. Its own errors are raised."""
        restore, good = self._restore, self._good
        if restore is None or good is None or self._sent is None:
            return
        self._sent = None
        try:
            restore(dict(good))
        except BaseException:
            log.warning("restore did not finish, so the knobs may not be at %s", _spelled(good))
            raise
        self._restored = True
        self._core.history.move([good])

    def report(self) -> None:
        """Say where the knobs are, if the run has moved them."""
        if self._restored and self._good:
            log.warning("the knobs were restored to %s", _spelled(self._good))
        elif self._sent:
            log.warning("the knobs were last sent to %s", _spelled(self._sent))


def _spelled(params: Params) -> str:
    return ", ".join(
        f"{n} = {v:.7g}" if isinstance(v, float) else f"{n} = {v}" for n, v in params.items()
    )
