"""The workings of a study. `Study` is its public face, and the rest of kpm uses it directly."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from kpm._checks import voter_name
from kpm.feedback.records import Best, Comparison, Observation, Query, Voter, as_query
from kpm.search.situation import Situation
from kpm.space.space import Params, Space
from kpm.study import position
from kpm.study.definition.definition import Definition
from kpm.study.definition.differences import require_same
from kpm.study.definition.extension import grown_shapes, within
from kpm.study.storage.database import Database
from kpm.study.storage.history import History
from kpm.study.storage.run_lock import is_gone

if TYPE_CHECKING:
    import pandas as pd

    from kpm.surrogates.fit import Fit
    from kpm.surrogates.fitter import Fitter

ONE_BY_ONE = 32
"""Each of the first so many queries of a batch has a round of its own."""

MAX_RANKED = 100_000
"""The most settings of a ranking: each costs a prediction."""


def try_model(definition: Definition, device: Any) -> None:
    """Refuse a definition under which no query could be asked, before it is stored."""
    if definition.needs_trial or device is not None:
        from kpm.surrogates.spec import ModelSpec

        ModelSpec(definition, device)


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
        require_same(then, definition.describe(), self.history.spaces)
        if definition.prior != then.get("prior"):
            definition = replace(definition, prior=then.get("prior"))
        self.path, self.seed = database.path, int(stored["seed"])
        self._database, self._given, self._device = database, definition, device
        self._fitter: Fitter | None = None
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
        from kpm.search.asking import ask

        def now() -> tuple[Fit, Situation]:
            fit, situation = self._now(context)
            return self._seen(fit, voter, own=False), situation._replace(voter=voter)

        queries: list[Query] = []
        while (done := len(queries)) < count:
            more = min(count - done - 1, count if hurry else done // 2 * (done >= ONE_BY_ONE))
            with self._computing():
                queries += map(as_query, ask(now, self.history, run, more))
        return queries

    def best(self, context: Params, voter: str | None = None) -> Best:
        from kpm.search.recommendation.recommend import best

        with self.fitted(context, voter) as (fit, situation):
            key = context, situation.failed
            if self._best is None or self._best[0] is not fit or self._best[1] != key:
                self._best = fit, key, best(fit, situation)
            return deepcopy(self._best[2])

    def compare(self, a: Params, b: Params, voter: str | None = None) -> Comparison:
        """Two checked settings."""
        from kpm.search.recommendation.comparison import compare

        with self.fitted({}, voter) as (fit, _):
            return compare(fit, a, b)

    @property
    def rankable(self) -> bool:
        """Whether the space has few enough settings for `ranking`."""
        return self.definition.space.size <= MAX_RANKED

    def ranking(self, context: Params, voter: str | None = None) -> pd.DataFrame:
        from kpm.search.recommendation.comparison import ranking

        if not self.rankable:
            raise ValueError(
                f"a ranking needs a finite space of at most {MAX_RANKED:,} settings: "
                "give each Real a step=, or use compare() or predict()"
            )
        with self.fitted(context, voter) as (fit, situation):
            return ranking(fit, situation)

    def voters(self) -> list[Voter]:
        """All who have answered, in the order of their first results."""
        with self.history.current() as history:
            if all(record.voter is None for record in history.done):
                return []
        from kpm.surrogates.ensemble.panel import voters

        with self.fitted({}) as (fit, _):
            return voters(fit)

    @contextmanager
    def fitted(self, context: Params, voter: str | None = None) -> Iterator[tuple[Fit, Situation]]:
        """The model of the results so far, or of one voter's taste, to use inside this block."""
        with self._computing():
            fit, situation = self._now(context)
            yield self._seen(fit, voter, own=True), situation

    def _seen(self, fit: Fit, voter: str | None, own: bool) -> Fit:
        """The latest voter's view is kept, since questions about one person come in a row."""
        from kpm.surrogates.ensemble.panel import VoterFit

        if voter is None or not fit.data.has_panel:
            return fit
        if self._view is None or self._view[0] != (fit, voter, own):
            self._view = (fit, voter, own), VoterFit(fit, voter, own)
        return self._view[1]

    @contextmanager
    def _computing(self) -> Iterator[None]:
        """One thread at a time, and free of the caller's inference mode, which would stop a fit."""
        import torch

        with self._model_lock, torch.inference_mode(False), torch.no_grad():
            yield

    def _now(self, context: Params) -> tuple[Fit, Situation]:
        from kpm.surrogates.fitter import Fitter
        from kpm.surrogates.spec import ModelSpec

        with self._database.lock:
            state = self._database.get("state")  # first: never ahead of the results
            definition = self.definition
            situation = Situation.of(definition, self.history, self.seed, context)
            epoch = self.history.epoch
        fitter = self._fitter
        if fitter is None or fitter.spec.definition is not definition or fitter.epoch != epoch:
            fitter = Fitter(ModelSpec(definition, self._device), epoch)
        self._fitter = None  # an interrupted update is not used again
        fit, self._fitter = fitter.fit(situation.done, state), fitter
        return fit, situation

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
