"""The context in which the page asks its questions."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from kpm._checks import known_names
from kpm.study import Choice, Query
from kpm.study.internal import Core, Params, cells

DRIFT = 0.05
"""A sensor's context never stands still. A move by this share of its range counts as a change."""


class PresentContext:
    """Call it for the context: the program's, with what was since changed on the page.

    Attributes:
        changes: How often it has changed, drift aside.
    """

    def __init__(self, core: Core, given: Callable[[], Params]) -> None:
        self._core, self._given, self._lock = core, given, threading.Lock()
        self._space = core.definition.space  # to be read without the study's lock
        self._typed: dict[str, tuple[Any, Any]] = {}  # each value, and the program's that it hides
        self._counted, self.changes = core.definition.context(given()), 0
        self._since = self._next_id()

    def __call__(self) -> Params:
        if not self._space.contexts:
            return {}
        given = self._core.definition.context(self._given())
        with self._lock:
            self._typed = {
                name: (value, hidden)
                for name, (value, hidden) in self._typed.items()
                if not self._moved({name: hidden}, given)
                and (name != self._space.clock or hidden == given[name])
            }
            present = given | {name: value for name, (value, _) in self._typed.items()}
            if self._moved(self._counted, present):
                self._counted, self.changes = present, self.changes + 1
        return present

    def change(self, texts: dict[str, str]) -> None:
        """Take these values until the program's own change, or raise ValueError and take none."""
        definition = self._core.definition
        known_names("context", texts, definition.space.contexts)
        values = {
            name: cells.reader(name, definition.space.parameters[name])(text)
            for name, text in texts.items()
        }
        given, since = definition.context(self._given()), self._next_id()
        with self._lock:
            self._typed |= {name: (value, given[name]) for name, value in values.items()}
            self.changes, self._since = self.changes + 1, since

    def outdates(self, query: Query) -> bool:
        """Whether it was asked in another context. After a restart or an edit, any other counts."""
        present = self()
        if query.id < self._since:
            ticking = {self._space.clock} - self._typed.keys()
            return any(present[name] != query.params[name] for name in present.keys() - ticking)
        return self._moved(present, query.params)

    def boxes(self) -> list[dict[str, Any]]:
        """For the page: each context's name, its value, and its options if it has any."""
        parameters = self._space.parameters
        return [
            {
                "name": name,
                "text": _text(value),
                "options": [*map(_text, p.options)] if isinstance(p, Choice) else None,
            }
            for name, value in self().items()
            for p in [parameters[name]]
        ]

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


def spelled(core: Core, params: Params) -> str:
    """The context of a setting, in words. Empty if the study has none."""
    return ", ".join(f"{name} = {_text(params[name])}" for name in core.definition.space.contexts)


def _text(value: Any) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)
