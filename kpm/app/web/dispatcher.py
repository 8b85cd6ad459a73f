"""Handing queries to browser tabs, so that none waits for another."""

from __future__ import annotations

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from kpm.app.web import forms
from kpm.app.web.measuring.contexts import PresentContext, boxes
from kpm.app.web.measuring.positions import is_out_of_reach
from kpm.app.web.stock import Stock
from kpm.app.web.throttle import RefreshThrottle
from kpm.app.web.views import Views
from kpm.study import Study
from kpm.study.internal import Params, core_of

LEASE = 180.0
"""A tab that is silent for this many seconds gives up its query. Hidden tabs call once a minute."""

MAX_AHEAD = 32
"""One question is kept ready for each tab, up to this many: each pending one slows planning."""

HURRY = 4
"""A panel that lacks twice this many ready questions gets this many from each round of planning."""

log = logging.getLogger("kpm")


class QueryDispatcher:
    """Serves one study as the run named `run`. Its methods may be called from any thread.

    What matters is in the study's file, so nothing is lost with the process. One worker thread
    plans and renders, and requests wait for it only if no query is ready and none can be shared.

    Attributes:
        lock: Guards the seats. It is always taken before the study's own.
    """

    def __init__(self, study: Study, views: Views, run: str, context: Callable[[], Params]) -> None:
        self.study, self.core, self.views, self.run = study, core_of(study), views, run
        self.history = self.core.history
        self.context, self.lock = PresentContext(self.core, context), threading.RLock()
        self._seats: dict[str, tuple[int, float]] = {}  # each tab's query, and when it last called
        self._names: dict[str, str | None] = {}  # who sits at each tab, the longest waiting first
        self._stock, self._spaces = Stock(), len(self.history.spaces)
        self._unseen: set[int] = set()
        self._checked: tuple[Any, set[int]] = None, set()  # the spares that stood, and under what
        self._favourite: tuple[str, dict[str, Any] | None] = "", None
        self._retries = 0
        self.throttle = RefreshThrottle()
        definition = self.core.definition
        # Only votes are planned ahead: a reading is dear, and should inform the very next query.
        timely = definition.max_step or definition.measured or definition.space.clock
        self._ahead = all(map(forms.is_vote, definition.kinds.values())) and not timely
        self._adopt()
        self._worker = ThreadPoolExecutor(1, "kpm-page")
        self._queued: Future[None] | None = None
        self.prepare()

    def close(self) -> None:
        """Drop the queries that nobody saw. Those on a screen stay pending for the next server."""
        self._worker.shutdown(cancel_futures=True)
        with self.lock, self.history.transaction():
            for number in self._unseen & self.history.pending.keys():
                self.history.retract(number)

    @property
    def done(self) -> int:
        with self.history.current() as history:
            return len(history.done)

    def seat(self, voter: str, number: int | None) -> bool:
        """Reserve this query for the tab, if it is pending and no other tab has it."""
        with self.lock:
            if number is None or number not in self._free(voter):
                return False
            self._seats[voter] = number, time.monotonic()
            self._unseen.discard(number)
            return True

    def leave(self, voter: str) -> None:
        with self.lock:
            self._seats.pop(voter, None)

    def seat_again(self, voter: str, old: int, new: int) -> None:
        """Reserve for the tab a query that asks what `old` did."""
        with self.lock:
            self._stock.copy(old, new)
            self.seat(voter, new)

    def question(self, voter: str, showing: int | None, name: str | None = None) -> dict[str, Any]:
        """The query that this tab was `showing`, or if that is settled, another."""
        number, ready = self._next(voter, showing, name)
        return self._shown(
            voter, ready or self._worker.submit(self._question, voter, number).result()
        )

    def ready(self, voter: str, name: str | None) -> dict[str, Any] | None:
        """This tab's next vote, if it takes no wait. It can then go with the reply to the last."""
        ready = self._next(voter, None, name)[1] if self._ahead else None
        return ready and self._shown(voter, ready)

    def _next(
        self, voter: str, showing: int | None, name: str | None
    ) -> tuple[int | None, dict[str, Any] | None]:
        """The query at which the tab is now seated, and its question if that is rendered."""
        with self.lock, self.history.current() as history:
            if self._spaces != len(history.spaces):  # a parameter may have been added
                self._stock, self._spaces = Stock(), len(history.spaces)
            self._names = {t: n for t, n in self._names.items() if t in self._seats and t != voter}
            self._names[voter] = history.voter(name)
            number = self._choose(voter, showing)
            return number, None if number is None else self._stock.get(number)

    def _shown(self, voter: str, question: dict[str, Any]) -> dict[str, Any]:
        with self.lock:
            self._stock.shown(question["id"], voter)
        self.throttle.shown()
        return question

    def status(self, known: str | None, showing: int | None = None) -> dict[str, Any]:
        """The progress, and the favourite unless the tab has this version of it. It never plans."""
        context = boxes(self.core, self.context())
        with self.history.current() as history:
            current, done, query = self._version(), self.done, history.records.get(showing or 0)
            barred = query and query.status == "pending" and is_out_of_reach(self.core, query)
            withdrawn = showing in history.withdrawn
        outdated = query and (barred or withdrawn or self.context.outdates(query))
        version, favourite = self._favourite
        if version != current:
            self.prepare()
        return {
            **self.views.heading,
            "done": done,
            "version": version,
            "latest": current,
            "fresh": version == current,
            "tabs": len(self._seats),
            "context": context,
            "knobs": self.views.knobs(),
            "outdated": showing if outdated else None,
            "withdrawn": withdrawn,
            **({} if version == known else {"favourite": favourite}),
        }

    def retry_favourite(self) -> None:
        """Find and render the favourite again, as after a fault."""
        self._retries += 1
        self.prepare()

    def prepare(self) -> None:
        """Have the worker get the next queries and the favourite ready."""
        if self._queued is None or self._queued.running() or self._queued.done():
            self._queued = self._worker.submit(self._prepare)

    def _prepare(self) -> None:
        more = False
        try:
            more = self._ahead and self._restock()
        except Exception as error:  # whoever needs the query meets this again, and is told
            log.warning("cannot prepare the next query: %s", error)
        if (version := self._version()) != self._favourite[0] and self.throttle.allows_update():
            with self.throttle.updating():
                self._favourite = version, self.views.favourite(self.context)

        if more:
            with suppress(RuntimeError):  # the server is closing
                self.prepare()

    def _restock(self) -> bool:
        """Plan one round, so that other work gets its turn. Says whether to go on."""
        with self.lock:
            spares = self._spares(None)
            wanted = 1 if self._stock.full else min(max(len(self._seats), 1), MAX_AHEAD)
            bare = [number for number in spares if not self._stock.get(number)]
            name = self._unprovided(spares)
        if len(spares) < wanted:
            # A round's further questions are chosen for what they tell, whatever they lose.
            goal = self.core.goal
            behind = wanted - len(spares) >= 2 * HURRY and not (goal.cumulative or goal.local)
            for number in self._ask(name, HURRY if behind else 1):
                self._render(number)
        elif bare:
            self._render(bare[0])
        return len(spares) < len(self._spares(None)) < wanted

    def _unprovided(self, spares: list[int]) -> str | None:
        """Whose question to plan: of those who have none ready, who will need one soonest."""
        with self.history.current() as history:
            ready = Counter(history.records[number].voter for number in spares)
        for name in (name for tab, name in self._names.items() if tab in self._seats):
            ready[name] -= 1
            if ready[name] < 0:
                return name
        return None

    def _question(self, voter: str, number: int | None) -> dict[str, Any]:
        self._adopt()
        number = self._choose(voter, number)
        while number is None:
            (asked,) = self._ask()
            number = asked if self.seat(voter, asked) else self._choose(voter, None)
        return self._render(number)

    def _ask(self, name: str | None = None, count: int = 1) -> list[int]:
        context = self.core.definition.context(self.context())
        numbers = [q.id for q in self.core.ask_batch(count, context, self.run, name, hurry=True)]
        with self.lock:
            self._unseen |= {*numbers} & {*self._free(None)}
        return numbers

    def _render(self, number: int) -> dict[str, Any]:
        """A question with a fault is not kept, so that trying again can cure it."""
        with self.lock, self.history.current() as history:
            self._stock.keep_only(set(history.pending))
            query, question = history.find(number), self._stock.get(number)
        if question is None:
            question = self.views.question(query)
            if not any(option["fault"] for option in question["options"]):
                with self.lock:
                    self._stock.put(number, question)
        return question

    def _choose(self, voter: str, showing: int | None) -> int | None:
        """Seat the tab at its own query, or at a spare or a shared one that is ready."""
        with self.lock:
            if self.seat(voter, showing):
                return showing
            spares, own = self._spares(voter), self._seats.get(voter, (0,))[0]
            ready = [i for i in spares if i == own or not self._ahead or self._stock.get(i)]
            number = ready[0] if ready else self._share(voter) or next(iter(spares), None)
            return number if self.seat(voter, number) else None

    def _share(self, voter: str) -> int | None:
        """When a panel votes faster than pairs are planned, a copy of one that others have had."""
        if not self._ahead or not self._seats.keys() - {voter}:
            return None
        context = self.context()
        with self.history.transaction():
            for number in self._stock.new_to(voter):
                query = self.history.records[number]
                if query.status != "failed" and self.core.still_stands(query, context):
                    copy = self.core.ask_again(query, self.run).id
                    self._stock.copy(number, copy)
                    return copy
        return None

    def _spares(self, voter: str | None) -> list[int]:
        """The free queries, this tab's own first and then its person's. Stale ones are dropped.

        Votes go out in the order planned, so that none grows old. Of readings, the latest is best.
        """
        context = self.context()
        with self.lock, self.history.current() as history:
            own, spares = self._seats.get(voter or "", (0,))[0], []
            # Checking a whole panel's spares at each call would hold up the others.
            terms = context, len(history.spaces)
            stood = self._checked[1] if self._ahead and self._checked[0] == terms else ()
            for number in self._free(voter):
                if number in stood or self.core.still_stands(history.records[number], context):
                    spares.append(number)
                else:
                    history.retract(number)
            self._checked = terms, set(spares)
            name = self._names.get(voter or "")
            others = {i for i in spares if history.records[i].voter != name}
        return sorted(spares, key=lambda i: (i != own, i in others, i if self._ahead else -i))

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
        with self.lock, self.history.transaction():
            for query in self.core.abandoned(self.run):
                self.history.claim(query.id, self.run)

    def _version(self) -> str:
        """It changes whenever the favourite may have."""
        with self.history.current() as history:
            counts = history.epoch, len(history.done), len(history.failed), self.context.changes
        return "-".join(map(str, [self.run, self._retries, *counts]))
