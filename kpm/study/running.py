"""The loop of `Study.optimize`: ask, evaluate here or on an executor, and tell."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    as_completed,
    wait,
)
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from pickle import PicklingError
from typing import Any, Protocol

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeElapsedColumn,
)

from kpm._checks import LARGEST, count, number, plain, short
from kpm.feedback.records import Best, Observation, Query, as_query
from kpm.feedback.schema import NoReading
from kpm.space.space import Params
from kpm.study import executors
from kpm.study.core import Core
from kpm.study.position import is_edited
from kpm.study.retreat import Retreat
from kpm.study.storage.history import MAX_RECORDS
from kpm.study.storage.run_lock import present

PATIENCE = 10
"""After this many exceptions in a row the fault is taken to be the program's, not the settings'."""

TRUSTED = 10
"""With fewer results than this, a small expected gap may only mean that little has been seen."""

log = logging.getLogger("kpm")


class Recorder(Protocol):
    """The methods of a `Study` through which a run reports."""

    def tell(self, query: int, result: Any, *, readings: Any = None) -> Observation: ...
    def fail(self, query: Query, note: str, *, readings: Any = None) -> Observation: ...
    def best(self, *, context: Params | None) -> Best: ...


@dataclass
class Run:
    """One call of `Study.optimize`, whose arguments these are."""

    study: Recorder
    core: Core
    evaluate: Callable[[Query], Any]
    budget: int
    executor: Executor | None
    workers: int | None
    callback: Callable[[Observation], Any] | None
    tolerance: float | None
    context: Callable[[], Params] | None
    progress: bool
    restore: Callable[[Params], Any] | None
    fatal: type[Exception] | tuple[type[Exception], ...]

    def __post_init__(self) -> None:
        self.budget = count("budget", self.budget, 1, MAX_RECORDS)
        for name in ("evaluate", "callback", "context", "restore"):
            given = getattr(self, name)
            if not callable(given) and (given is not None or name == "evaluate"):
                raise ValueError(f"{name} must be a function, not {short(given)}")
        if self.tolerance is not None and number("tolerance", self.tolerance) <= 0:
            raise ValueError(f"tolerance must be positive, not {self.tolerance}")
        classes = self.fatal if isinstance(self.fatal, list | tuple) else [self.fatal]
        if not all(isinstance(each, type) and issubclass(each, BaseException) for each in classes):
            raise ValueError(f"fatal must be classes of exceptions, not {short(self.fatal)}")
        self.fatal = tuple(classes)
        self.slots = executors.slots(self.executor, self.workers, self.evaluate)
        self.history, self.retreat = self.core.history, Retreat(self.core, self.restore)
        self.running: dict[Future[Any], Query] = {}
        self.started = self.finished = self.failed = self.streak = 0
        self.error: Exception | None = None
        self.note, self.stopping = "", False

    def run(self) -> Best:
        with present(self.core.path) as name, _bar(self.progress) as bar:
            try:
                self._loop(name, bar)
            except BaseException:
                try:
                    self._salvage()
                finally:
                    self.retreat.go_back()
                    if self.slots == 1 or self.restore:  # several workers are not one machine
                        self.retreat.report()
                raise
        if not self.history.sync().done:
            raise RuntimeError(
                f"there is no result yet: all {self.failed} queries failed. Last: {self.note}"
            ) from self.error
        return self.study.best(context=self._context())

    def _loop(self, name: str, bar: Progress) -> None:
        """Each turn starts one query if there is room, and then records those that have ended."""
        task = bar.add_task("", total=self.budget)
        while self._has_room() or self.running:
            if self._has_room() and not any(future.done() for future in self.running):
                query = self._next(name)
                self.retreat.sending(query)
                self.running[self._submit(query)] = query
                self.started += 1
            ended = wait(self.running, 0 if self._has_room() else None, FIRST_COMPLETED).done
            for future in [each for each in self.running if each in ended]:
                self._finish(future)
            status = [f"{self.failed} failed"] if self.failed else []
            if ended and self.tolerance is not None and len(self.history.done) >= TRUSTED:
                regret = self.study.best(context=self._context()).regret
                self.stopping |= regret < self.tolerance
                status.append(f"expected gap {regret:.3g}")
            if ended:
                bar.update(
                    task, completed=self.finished, description=", ".join(status), refresh=True
                )

    def _has_room(self) -> bool:
        return not self.stopping and self.started < self.budget and len(self.running) < self.slots

    def _context(self) -> Params:
        return self.core.definition.context(None if self.context is None else self.context())

    def _next(self, name: str) -> Query:
        """A query that an ended run left pending, or else a new one."""
        context, history = self._context(), self.history
        with history.transaction():
            for record in self.core.abandoned(name):
                if self.core.still_stands(record, context):
                    history.claim(record.id, name)
                    return as_query(record)
                history.retract(record)
        return self.core.ask(context, name)

    def _submit(self, query: Query) -> Future[Any]:
        if self.executor is not None:
            return self.executor.submit(self.evaluate, query)
        future: Future[Any] = Future()
        try:
            future.set_result(self.evaluate(query))
        except Exception as error:
            future.set_exception(error)
        return future

    def _finish(self, future: Future[Any]) -> None:
        query, outcome = self.running[future], self._record(future)
        del self.running[future]
        self.finished += 1
        if outcome.status == "failed":
            self.failed, self.note = self.failed + 1, outcome.note
            log.warning("query %d failed: %s", query.id, outcome.note)
            if isinstance(self.error, self.fatal):
                raise self.error
            if not self.running:
                self.retreat.go_back()
        if self.callback is not None and plain(self.callback(outcome)) is True:
            self.stopping = True
        if self.streak >= PATIENCE:
            raise RuntimeError(
                f"stopped after {PATIENCE} errors in a row. If the settings were not at fault, "
                f"retract these failed queries so that they are not avoided. Last: {self.note}"
            ) from self.error

    def _record(self, future: Future[Any]) -> Observation:
        query = self.running[future]
        with self.history.current() as history:
            record = history.find(query)
            awaited = history.awaits(record)
        if not awaited:
            log.warning("query %d was %s from elsewhere while it ran", query.id, record.status)
            return deepcopy(record)
        try:
            result = future.result()
        except (BrokenExecutor, CancelledError):
            raise  # no fault of this query: it stays pending
        except PicklingError as error:  # nor is this
            raise executors.unsent(error) from error
        except Exception as error:
            self.error, self.streak = error, self.streak + 1
            return self.study.fail(query, f"{type(error).__name__}: {error}")
        self.streak = 0
        if is_edited(record, query):
            log.warning("evaluate edited the params of query %d: those asked are kept", query.id)
        try:
            return self._tell(query, result)
        except ValueError as error:
            raise ValueError(
                f"query {query.id} stays pending, as its result was refused: {error}"
            ) from None

    def _tell(self, query: Query, returned: Any) -> Observation:
        """Record what `evaluate` returned, as a result or as a failure."""
        result, readings = returned, {}
        if self.core.definition.told_limits:
            pair = isinstance(returned, tuple | list) and len(returned) == 2
            if pair and isinstance(returned[1], Mapping):
                result, readings = returned
            elif _finite(returned):
                raise ValueError(f"with a Limit, return (result, readings), not {short(returned)}")
        if not _finite(result):
            return self._fail(query, f"the result is not finite: {short(result)}", readings)
        if not _finite(readings):
            note = f"a limit's reading is not finite, so the result {short(result)} is left out"
            return self._fail(query, note, readings)
        try:
            return self.study.tell(query.id, result, readings=readings)
        except NoReading:
            if returned is None:  # a forgotten `return`
                raise
            return self._fail(query, "every entry is missing", readings)

    def _fail(self, query: Query, note: str, readings: Mapping[str, Any]) -> Observation:
        """Keep the readings that can be stored, and name the others in the note."""
        kept: dict[str, Any] = {}
        for name, reading in readings.items():
            try:
                self.core.definition.limit_readings({name: reading}, len(query.points))
                kept[name] = reading
            except ValueError:
                note += f"; {name} read {short(plain(reading))}"
        return self.study.fail(query, note, readings=kept)

    def _salvage(self) -> None:
        """Keep the results of the evaluations under way. All else stays pending for the next run.

        Nothing is cancelled, since some executors cancel what is running. An error here is no
        failure of the query: Ctrl-C reaches worker processes too.
        """
        if waiting := sum(not future.done() for future in self.running):
            log.warning("waiting for %d running queries; Ctrl-C leaves them pending", waiting)
        for future in as_completed(self.running):
            if not future.cancelled() and future.exception() is None:
                with suppress(ValueError):
                    self._tell(self.running[future], future.result())


def _finite(result: Any) -> bool:
    result = plain(result)
    if isinstance(result, Mapping | list | tuple):
        return all(map(_finite, result.values() if isinstance(result, Mapping) else result))
    return not isinstance(result, float) or abs(result) < LARGEST


def _bar(shown: bool) -> Progress:
    """On stderr. It has no thread of its own, which would be unsafe in a pool that forks."""
    return Progress(
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}"),
        console=Console(stderr=True),
        auto_refresh=False,
        redirect_stdout=sys.stdout is not None and sys.stdout.isatty(),
        disable=not shown,
    )
