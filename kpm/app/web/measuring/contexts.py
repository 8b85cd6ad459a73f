"""The context in which the page asks its questions."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from kpm._checks import known_names
from kpm.study import Choice, Query
from kpm.study.internal import Core, Params, cells

DRIFT = 0.05
"""A sensor's context never stands still. A move by this share of its range counts as a change."""


class PresentContext:
    """Call it for the context: the program's, with what was since changed on the page.

    Those changes are kept in the study, so they hold after a restart.

    Attributes:
        changes: How often it has changed, drift aside.
    """

    def __init__(self, core: Core, given: Callable[[], Params]) -> None:
        self._core, self._given, self._lock = core, given, threading.Lock()
        self._space = core.definition.space  # to be read without the study's lock
        # Each value from the page, and the program's that it hides.
        self._typed: dict[str, Any] = core.receipt("context") or {}
        self._counted, self.changes = core.definition.context(given()), 0
        self._since = self._next_id()

    def __call__(self) -> Params:
        if not self._space.contexts:
            return {}
        given = self._core.definition.context(self._given())
        with self._lock:
            before = len(self._typed)
            self._typed = {
                name: (value, hidden)
                for name, (value, hidden) in self._typed.items()
                if not self._moved({name: hidden}, given)
                and (name != self._space.clock or hidden == given[name])
            }
            present = given | {name: value for name, (value, _) in self._typed.items()}
            if self._moved(self._counted, present):
                self._counted, self.changes = present, self.changes + 1
            expired = len(self._typed) < before
        if expired:
            with suppress(OSError), self._core.history.transaction():  # a full disk stops no reader
                self._core.keep_receipt("context", self._typed)
        return present

    def change(self, texts: dict[str, str]) -> None:
        """Take these values until the program's own change, or raise ValueError and take none."""
        values, given = read(self._core, texts), self._core.definition.context(self._given())
        with self._core.history.transaction():
            typed = self._typed | {name: (value, given[name]) for name, value in values.items()}
            self._core.keep_receipt("context", typed)
            since = self._next_id()
        with self._lock:
            self._typed, self.changes, self._since = typed, self.changes + 1, since

    def outdates(self, query: Query) -> bool:
        """Whether it was asked in another context. After a restart or an edit, any other counts."""
        present = self()
        if query.id < self._since:
            ticking = {self._space.clock} - self._typed.keys()
            return any(present[name] != query.params[name] for name in present.keys() - ticking)
        return self._moved(present, query.params)

    def _moved(self, some: Params, others: Params) -> bool:
        """A clock always moves, so that outdates nothing: a reading keeps its query's time."""
        for name, value in some.items():
            if value != others[name] and name != self._space.clock:
                first, second = self._space.axes[name].encode([value, others[name]])
                if not isinstance(value, float) or abs(first - second).max() > DRIFT:
                    return True
        return False

    def _next_id(self) -> int:
        with self._core.history.current() as history:
            return history.next_id


def read(core: Core, texts: dict[str, str]) -> Params:
    """The values of some contexts, given the text of each one's box."""
    space = core.definition.space
    known_names("context", texts, space.contexts)
    return {name: cells.reader(name, space.parameters[name])(text) for name, text in texts.items()}


def boxes(core: Core, params: Params) -> list[dict[str, Any]]:
    """For the page: the name of each context in a setting, its value, and any options."""
    space = core.definition.space
    return [
        {
            "name": name,
            "text": _text(params[name]),
            "options": [*map(_text, p.options)] if isinstance(p, Choice) else None,
        }
        for name in space.contexts
        if name in params
        for p in [space.parameters[name]]
    ]


def spelled(core: Core, params: Params) -> str:
    """The context of a setting, in words. Empty if the study has none."""
    return ", ".join(f"{name} = {_text(params[name])}" for name in core.definition.space.contexts)


def _text(value: Any) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)
