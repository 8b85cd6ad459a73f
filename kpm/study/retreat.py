"""The way back, when a run of `Study.optimize` meets a fault or Ctrl-C."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import Any

from kpm.feedback.records import Query
from kpm.space.space import Params
from kpm.study import position
from kpm.study.core import Core

log = logging.getLogger("kpm")


class Retreat:
    """Keeps track of where a run has sent the knobs, and sends them back to a good setting."""

    def __init__(self, core: Core, restore: Callable[[Params], Any] | None) -> None:
        self._core, self._restore = core, restore
        self._sent: Params | None = None
        self._restored: Params | None = None

    def sending(self, query: Query) -> None:
        self._sent, self._restored = position.knobs(self._core.definition, query.points[-1]), None

    def go_back(self) -> None:
        """Call `restore`, once at most after each query. Its own errors are raised."""
        if self._restore is None or self._sent is None:
            return
        with self._core.history.current() as history:
            if (good := position.last_good(self._core.definition, history)) is None:
                return
        self._sent = None
        try:
            self._restore(dict(good))
        except BaseException:
            log.warning("restore did not finish, so the knobs may not be at %s", _spelled(good))
            raise
        self._restored = good
        self._core.history.move([good])

    def report(self) -> None:
        """Say where the knobs are, if the run has moved them."""
        if self._restored:
            log.warning("the knobs were restored to %s", _spelled(self._restored))
        elif self._sent:
            log.warning("the knobs were last sent to %s", _spelled(self._sent))


def _spelled(params: Params) -> str:
    return ", ".join(
        f"{n} = {v:.7g}" if isinstance(v, float) else f"{n} = {v}" for n, v in params.items()
    )
