"""The workings of a study. `Study` is its public face, and the rest of kpm uses it directly."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kpm._checks import voter_name
from kpm.feedback.offsets import offset_columns
from kpm.feedback.records import Best, Comparison, Observation, Query, Voter, as_query
from kpm.space.parameters import Array
from kpm.space.space import Params, Space
from kpm.study import position
from kpm.study.definition.definition import Definition, is_default_policy
from kpm.study.definition.differences import require_same
from kpm.study.definition.extension import grown_shapes, within
from kpm.study.storage.database import Database
from kpm.study.storage.history import History
from kpm.study.storage.run_lock import is_gone

if TYPE_CHECKING:
    import pandas as pd

    from kpm.search.answers import Answers
    from kpm.search.defaults import Method
    from kpm.search.goals import Goal
    from kpm.search.situation import Situation
    from kpm.surrogates.fit import Fit, State
    from kpm.surrogates.fitter import Fitter

ONE_BY_ONE = 32
"""Each of the first so many queries of a batch has a round of its own."""

MAX_RANKED = 100_000
"""The most settings of a ranking: each costs a prediction."""


class Moment(NamedTuple):
    """A study's method and fit at one moment, with the state to store beside its next query."""

    method: Method
    fit: Fit
    situation: Situation
    state: State

    def answers(self) -> Answers:
        from kpm.search.answers import Answers

        return Answers(self.method.goal, self.fit, self.situation)


def try_model(definition: Definition, device: Any) -> None:
    """Refuse a definition under which no query could be asked, before it is stored."""
    if definition.needs_trial or device is not None:
        definition.method(device)


class Core:
    """One open study. Its methods may be called from any thread.

    Attributes:
        history: Its records. Read them inside `history.current()`, and join several changes with
            `history.transaction()`.
        path: Its file, or None.
    """

    def __init__(self, database: Database, definition: Definition, device: Any) -> None:
        stored = database.get("definition")
        self.history = History(database, Space.restore(stored["space"]), stored["identity"])
        then = self.history.definitions.get(len(definition.space.parameters), stored)
        if definition.downtime is None and then["downtime"] == 0:  # formats 1 and 2 store None so
            definition = replace(definition, downtime=0.0)
        given = definition.describe()
        if then["policy"] is None and given["policy"] and is_default_policy(given["policy"]):
            given["policy"] = None  # formats 1 and 2 store IDS() so
        require_same(then, given, self.history.spaces)
        if definition.prior != then.get("prior"):
            definition = replace(definition, prior=then.get("prior"))
        self.path, self.seed = database.path, int(stored["seed"])
        self._database, self._given, self._device = database, definition, device
        self._fitter: tuple[Method, Fitter] | None = None
        self._best: tuple[Fit, Any, Best] | None = None
        self._view: tuple[tuple[Fit, str, bool], Fit] | None = None
        self._model_lock = threading.RLock()  # results can be told while the model is at work

    def __reduce__(self) -> tuple[Any, ...]:
        return Core, (self._database, self.definition, self._device)

    @property
    def definition(self) -> Definition:
        """The definition, with the parameters and bounds as they now stand."""
        with self.history.current() as history:
            if (space := history.space) is not self._given.space:
                self._given = within(self._given, space, history.added)
            return self._given

    @cached_property
    def goal(self) -> Goal:
        """What the study is for."""
        return self.definition.method(self._device).goal

    def add_parameter(self, name: str, spec: Any, value: Any) -> None:
        with self.history.transaction():
            old = self.definition
            space = old.space.with_parameter(name, spec)
            added = space.check({name: value}, [name])
            try:
                new = within(old, space, added)
                new.check_columns()
                shapes = grown_shapes(old, new)
                try_model(new, self._device)
            except ValueError as error:
                raise ValueError(f"cannot add {name!r} to this study: {error}") from None
            self.history.extend(new.describe(), added, shapes)

    def set_bounds(self, bounds: Mapping[str, tuple[float, float]]) -> None:
        with self.history.transaction():
            old = self.definition
            new = replace(old, space=old.space.with_bounds(bounds))
            try_model(new, self._device)
            self.history.rebound(new.space)

    def enter(self, points: Sequence[Params], feedback: str | None) -> Observation:
        """Open a query that the study did not choose."""
        kind, space = self.definition.schema(feedback), self.definition.space
        points = [space.check(point) for point in points]
        if len(points) != kind.points:
            wanted = {1: "no second point, other=", 2: "a second point, other="}
            raise ValueError(
                f"{kind.name} takes {wanted.get(kind.points, f'a list of {kind.points} points')}"
            )
        return self.history.open(kind.name, points)

    def voter(self, name: Any) -> str | None:
        """A voter's name, checked, and spelled as the study first met it."""
        with self.history.current() as history:
            return history.voter(voter_name(name))

    def ask(self, context: Params, run: str | None = None, voter: str | None = None) -> Query:
        """The next query, in a checked context, for the `run` that will answer it."""
        return self.ask_batch(1, context, run, voter)[0]

    def ask_batch(
        self, count: int, context: Params, run: str | None, voter: str | None, hurry: bool = False
    ) -> list[Query]:
        """One at a time, but a round may give several to a large batch, or in a `hurry`."""
        from kpm.study.asking import ask

        queries: list[Query] = []
        while (done := len(queries)) < count:
            more = min(count - done - 1, count if hurry else done // 2 * (done >= ONE_BY_ONE))
            with self._computing():
                queries += map(
                    as_query, ask(lambda: self._now(context, voter, False), self.history, run, more)
                )
        return queries

    def best(self, context: Params, voter: str | None = None) -> Best:
        with self.fitted(context, voter) as now:
            key = context, now.situation.failed
            if self._best is None or self._best[0] is not now.fit or self._best[1] != key:
                self._best = now.fit, key, now.answers().best()
            return deepcopy(self._best[2])

    def compare(self, a: Params, b: Params, voter: str | None = None) -> Comparison:
        """Two checked settings."""
        with self.fitted({}, voter) as now:
            return now.answers().compare(a, b)

    @property
    def rankable(self) -> bool:
        """Whether the space has few enough settings for `ranking`."""
        return self.definition.space.size <= MAX_RANKED

    def ranking(self, context: Params, voter: str | None = None) -> pd.DataFrame:
        if not self.rankable:
            raise ValueError(
                f"a ranking needs a finite space of at most {MAX_RANKED:,} settings: "
                "give each Real a step=, or use compare() or predict()"
            )
        with self.fitted(context, voter) as now:
            return now.answers().ranking()

    def voters(self) -> list[Voter]:
        """All who have answered, in the order of their first results."""
        with self.history.current() as history:
            if all(record.voter is None for record in history.done):
                return []
        with self.fitted({}) as now:
            return now.fit.voters()

    def calibration(self) -> tuple[dict[str, Array], str]:
        """For each screen the map from its offsets to the true ones, and any doubt about those."""
        with self.fitted({}) as now:
            (learned, doubt), space, maps = now.fit.calibration(), self.definition.space, {}
        free = [name for name, at in space.columns.items() if space.continuous[at].all()]
        spans = np.array([space.axes[name].span for name in free])
        for name, kind in self.definition.kinds.items():
            if kind.offsets is not None:
                maps[name] = np.eye(len(names := offset_columns(kind.offsets, space)))
                if name in learned:
                    at = [names.index(each) for each in free]
                    maps[name][np.ix_(at, at)] = learned[name] * spans / spans[:, None]
        return maps, doubt

    @contextmanager
    def fitted(self, context: Params, voter: str | None = None) -> Iterator[Moment]:
        """The model of the results so far, or of one voter's taste, to use inside this block."""
        with self._computing():
            yield self._now(context, voter, own=True)

    @contextmanager
    def _computing(self) -> Iterator[None]:
        """One thread at a time, and free of the caller's inference mode, which would stop a fit."""
        import torch

        from kpm.study.threads import one_blas_thread

        with self._model_lock, one_blas_thread(), torch.inference_mode(False), torch.no_grad():
            yield

    def _now(self, context: Params, voter: str | None, own: bool) -> Moment:
        """If not `own`, the voter answers next, but the objective is still the population's."""
        from kpm.search.situation import Situation
        from kpm.surrogates.fitter import Fitter

        with self._database.lock:
            stored = self._database.get("state")  # first: never ahead of the results
            definition, history = self.definition, self.history
            done, pending, failed = history.done, history.pending.values(), history.failed.values()
            standing = position.standing(definition, history) if definition.max_step else []
            groups, epoch = (list(done), list(pending), list(failed)), history.epoch
            situation = Situation(self.seed, context, history.next_id, *groups, standing, voter)
        kept, self._fitter = self._fitter, None  # an interrupted update is not used again
        if kept is None or kept[0].setup.given is not definition or kept[1].epoch != epoch:
            method = definition.method(self._device)
            needed = not method.goal.local or any(
                each.safe for each in definition.measured.values()
            )
            kept = method, Fitter(method.setup, method.surrogate, epoch, needed)
        (fit, state), self._fitter = kept[1].fit(situation.done, situation.failed, stored), kept
        if voter is not None and fit.data.has_panel:
            if self._view is None or self._view[0] != (fit, voter, own):  # questions come in a row
                self._view = (fit, voter, own), fit.seen_by(voter, own)
            fit = self._view[1]
        return Moment(kept[0], fit, situation, state)

    def abandoned(self, run: str) -> list[Observation]:
        """The queries that ended runs left pending, as this `run` sees them."""
        history = self.history
        latest = list(history.runs)[-1:]  # if its run was killed, this clears that run's file
        runs = {history.runs.get(i, run) for i in [*history.pending, *latest]} - {run}
        gone = {each for each in runs if is_gone(self.path, each)}
        return [each for each in history.pending.values() if history.runs.get(each.id) in gone]

    def still_stands(self, query: Query, context: Params) -> bool:
        """Whether the context, the bounds and the machine's last move leave it fit to run."""
        definition = self.definition
        return position.is_next(definition, self.history, query) and all(
            context.items() <= point.items() and definition.space.contains(point)
            for point in query.points
        )

    def ask_again(self, query: Query, run: str) -> Observation:
        """A new pending query like this one."""
        why = {name: getattr(query, name) for name in ("gap", "information", "probability")}
        why |= {} if query.voter is None else {"voter": query.voter}
        with self.history.transaction():
            why["original"] = self.history.originals.get(query.id, query.id)
            record = self.history.open(query.feedback, query.points, reason=query.reason, **why)
            self.history.claim(record.id, run)
        return record

    def receipt(self, key: str) -> dict[str, Any] | None:
        """What the page noted of an answer, so as to record it only once."""
        return self._database.get(f"page/{key}")

    def keep_receipt(self, key: str, receipt: dict[str, Any]) -> None:
        self._database.put(f"page/{key}", receipt)
