"""Handing queries to browser tabs, and recording each answer exactly once."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from kpm.app.web import forms
from kpm.app.web.throttle import RefreshThrottle
from kpm.app.web.views import Views
from kpm.study import Study
from kpm.study.internal import Params, core_of

LEASE = 180.0
"""A tab that is silent for this many seconds gives up its query. Hidden tabs call once a minute."""

log = logging.getLogger("kpm")


class QueryDispatcher:
    """Serves one study as the run named `run`. Its methods may be called from any thread.

    What matters is in the study's file, so nothing is lost with the process. One worker thread
    plans and renders, and requests wait for it only if no query is ready.
    """

    def __init__(self, study: Study, views: Views, run: str, context: Callable[[], Params]) -> None:
        self.study, self.core, self.views, self.run = study, core_of(study), views, run
        self.history = self.core.history
        self._context = lambda: self.core.definition.context(context())
        self._lock = threading.RLock()  # of the seats; always taken before the study's own
        self._seats: dict[str, tuple[int, float]] = {}  # each tab's query, and when it last called
        self._rendered: dict[int, dict[str, Any]] = {}
        self._unseen: set[int] = set()
        self._favourite: tuple[str, dict[str, Any] | None] = "", None
        self._throttle = RefreshThrottle()
        definition = self.core.definition
        # Only votes are planned ahead: a reading is dear, and should inform the very next query.
        self._ahead = all(map(forms.is_vote, definition.kinds.values())) and not definition.max_step
        self._context()
        self._adopt()
        self._worker = ThreadPoolExecutor(1, "kpm-page")
        self._queued: Future[None] | None = None
        self.prepare()

    def close(self) -> None:
        """Drop the queries that nobody saw. Those on a screen stay pending for the next server."""
        self._worker.shutdown(cancel_futures=True)
        with self._lock, self.history.transaction():
            for number in self._unseen & self.history.pending.keys():
                self.history.retract(number)

    @property
    def done(self) -> int:
        with self.history.current() as history:
            return len(history.done)

    def seat(self, voter: str, number: int | None) -> bool:
        """Reserve this query for the tab, if it is pending and no other tab has it."""
        with self._lock:
            if number is None or number not in self._free(voter):
                return False
            self._seats[voter] = number, time.monotonic()
            self._unseen.discard(number)
            return True

    def leave(self, voter: str) -> None:
        with self._lock:
            self._seats.pop(voter, None)

    def question(self, voter: str, showing: int | None) -> dict[str, Any]:
        """The query that this tab was `showing`, or if that is settled, another."""
        number = self._choose(voter, showing)
        ready = None if number is None else self._rendered.get(number)
        question = ready or self._worker.submit(self._question, voter, number).result()
        self._throttle.shown()
        return question

    def answer(self, voter: str, number: int, action: str, entries: list[list[str]]) -> bool:
        """Tell, skip or fail a query, unless this tab has done so already. Says whether it was new.

        If someone else settled the query meanwhile, the answer goes to a copy of it.
        """
        key = f"{voter}/{number}"
        with self._lock, self.history.transaction():
            if self.core.receipt(key) is not None:
                return False
            query = self.history.find(number)
            query = query if query.status == "pending" else self.core.ask_again(query, self.run)
            if action == "tell":
                self.study.tell(
                    query, forms.result(self.core.definition.schema(query.feedback), entries)
                )
            elif action == "fail":
                self.study.fail(query, "reported on the page")
            else:
                self.study.retract(query)
            self.core.keep_receipt(key, {"record": query.id})
            self._throttle.answered()
        return True

    def undo(self, voter: str, number: int) -> int:
        """Take back this tab's answer to a query. Returns the id under which it is asked again."""
        key = f"{voter}/{number}"
        with self._lock, self.history.transaction():
            if (receipt := self.core.receipt(key)) is None:
                raise ValueError(f"This tab has no answer to query {number} to undo.")
            if "again" not in receipt:
                if (record := self.history.find(receipt["record"])).status != "retracted":
                    self.study.retract(record)
                receipt["again"] = self.core.ask_again(record, self.run).id
                self.core.keep_receipt(key, receipt)
            self.seat(voter, receipt["again"])
        return receipt["again"]

    def status(self, known: str | None) -> dict[str, Any]:
        """The progress, and the favourite unless the tab has this version of it. It never plans."""
        with self.history.current():
            current, done = self._version(), self.done
        version, favourite = self._favourite
        if version != current:
            self.prepare()
        status = {"done": done, "version": version, "fresh": version == current}
        return {
            **self.views.heading,
            **status,
            **({} if version == known else {"favourite": favourite}),
        }

    def prepare(self) -> None:
        """Have the worker get the next query and the favourite ready."""
        if self._queued is None or self._queued.running() or self._queued.done():
            self._queued = self._worker.submit(self._prepare)

    def _prepare(self) -> None:
        try:
            if self._ahead:
                self._render(self._spare(None) or self._ask())
        except Exception as error:  # whoever needs the query meets this again, and is told
            log.warning("cannot prepare the next query: %s", error)
        if (version := self._version()) != self._favourite[0] and self._throttle.allows_update():
            with self._throttle.updating():
                self._favourite = version, self.views.favourite(self._context)

    def _question(self, voter: str, number: int | None) -> dict[str, Any]:
        self._adopt()
        while (number := self._choose(voter, number)) is None:
            self._ask()
        return self._render(number)

    def _ask(self) -> int:
        number = self.core.ask(self._context(), self.run).id
        with self._lock:
            if number in self._free(None):
                self._unseen.add(number)
        return number

    def _render(self, number: int) -> dict[str, Any]:
        """A question with a fault is not kept, so that trying again can cure it."""
        with self.history.current() as history:
            query, pending = history.find(number), history.pending
            self._rendered = {i: each for i, each in self._rendered.items() if i in pending}
        question = self._rendered.get(number) or self.views.question(query)
        if not any(option["fault"] for option in question["options"]):
            self._rendered[number] = question
        return question

    def _choose(self, voter: str, showing: int | None) -> int | None:
        with self._lock:
            if self.seat(voter, showing):
                return showing
            number = self._spare(voter)
            return number if self.seat(voter, number) else None

    def _spare(self, voter: str | None) -> int | None:
        """A free query: this tab's own, or else the latest. Those gone stale are dropped."""
        context = self._context()
        with self._lock, self.history.current():
            own = self._seats.get(voter or "", (0,))[0]
            for number in sorted(self._free(voter), key=lambda i: (i != own, -i)):
                if self.core.still_stands(self.history.records[number], context):
                    return number
                self.history.retract(number)
        return None

    def _free(self, voter: str | None) -> list[int]:
        """This run's pending queries that no other tab is showing."""
        since = time.monotonic() - LEASE
        self._seats = {tab: seat for tab, seat in self._seats.items() if seat[1] > since}
        taken = {number for tab, (number, _) in self._seats.items() if tab != voter}
        with self.history.current() as history:
            return [
                i for i in history.pending if history.runs.get(i) == self.run and i not in taken
            ]

    def _adopt(self) -> None:
        with self._lock, self.history.transaction():
            for query in self.core.abandoned(self.run):
                self.history.claim(query.id, self.run)

    def _version(self) -> str:
        """It changes whenever the favourite may have."""
        with self.history.current() as history:
            return f"{self.run}-{history.epoch}-{len(history.done)}-{len(history.failed)}"
