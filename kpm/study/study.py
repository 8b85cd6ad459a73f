"""Ask and tell. This module needs no torch until something is asked of the model."""

from __future__ import annotations

import logging
import os
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from types import EllipsisType
from typing import TYPE_CHECKING, Any, cast, overload

from kpm._checks import count, known_names, short
from kpm.feedback.base import Feedback
from kpm.feedback.limit import Limit
from kpm.feedback.offsets import Stencil
from kpm.feedback.outputs import Composite
from kpm.feedback.records import (
    Best,
    Comparison,
    Imported,
    Observation,
    Prediction,
    Query,
    as_query,
)
from kpm.feedback.task import Table
from kpm.space.constraints import Constraint
from kpm.space.parameters import Array
from kpm.space.space import Params, Space, SpaceLike
from kpm.study import corrections, position, summary
from kpm.study.core import Core, try_model
from kpm.study.definition.definition import Definition, storable, storable_goal
from kpm.study.definition.prior import of_function, of_study
from kpm.study.storage.database import Database

if TYPE_CHECKING:
    from concurrent.futures import Executor

    import pandas as pd
    import torch
    from gpytorch.kernels import Kernel

    from kpm.acquisition import Policy
    from kpm.models import FunctionalGP
    from kpm.search import Goal
    from kpm.surrogates import Surrogate

MAX_BATCH = 1_000


class Study:
    """An optimisation from any mixture of feedback, by ask and tell.

    Args:
        space: Parameters by name: `(low, high)`, `Real`, `Integer`, `Choice`, `Items` or
            `Context`. An `Items` table alone is the parameter "item".
        feedback: One kind, or a list from which each query's kind is chosen.
        objective: A `Stencil`, if the objective is not f itself. With `Outputs`, it is a `Match`,
            the name of one output, or a torch function of a dict with a tensor for each.
        maximize: Whether more is better. A `Match` is always minimised.
        goal: "cumulative" if every query's reward counts, "best" if only the recommendation does,
            and "local" for the optimum whose basin holds the `start`, in few queries. In a finite
            space, "ranking" learns the whole order and `Top(k)` the best k. Or a
            `kpm.search.Goal` of your own.
        downtime: What the objective counts as during an invasive query. When maximising, the
            default is 0, or the lowest value in sight if that is negative.
        policy: `IDS(...)`, `UCB(...)` or any `kpm.acquisition.Policy`.
        model: A `kpm.surrogates.Surrogate`, in place of the one that kpm would choose.
        kernel: A GPyTorch kernel on the unit cube. The study works on a copy.
        fit: If False, the kernel keeps its hyperparameters and readings are not rescaled.
        seed: The same seed and results give the same queries.
        storage: A file that holds the study. If it exists, it must hold this same study.
        device: Where the model lives, such as "cuda".
        constraints: `Linear` constraints, functions that say whether `params` is feasible, and
            each `Limit` that is measured.
        max_step: For some parameters, the largest change from one query to the next.
        start: The setting at which the machine stands, and so the first to try.
        prior: An earlier study of these parameters or its file, or a cheap function of `params`
            that returns a value or `(value, gradient)`. Its scale is learned, and it is outvoted
            if it is wrong. A function is called some hundreds of times in a round. A file keeps
            its values at up to 256 settings, which stand in for it if it is not given again.

    Raises:
        ValueError: For bad input, here and in every method. The study stays as it was.
        OSError: If its file cannot be used.

    Examples:
        >>> study = kpm.Study({"x": (0, 2)}, kpm.Gradient(), goal="best", seed=0)
        >>> for _ in range(6):
        ...     query = study.ask()
        ...     _ = study.tell(query, [1.2 - query.params["x"]])
        >>> round(study.best().params["x"], 2)
        1.2
    """

    def __init__(
        self,
        space: SpaceLike,
        feedback: Feedback | Sequence[Feedback],
        *,
        objective: Stencil | str | Composite | None = None,
        maximize: bool = True,
        goal: str | Goal = "cumulative",
        downtime: float | None = None,
        policy: Policy | None = None,
        model: Surrogate | None = None,
        kernel: Kernel | None = None,
        fit: bool = True,
        seed: int | None = None,
        storage: str | os.PathLike[str] | None = None,
        device: str | torch.device | None = None,
        constraints: Constraint | Limit | Sequence[Constraint | Limit] = (),
        max_step: Mapping[str, float] | None = None,
        start: Params | None = None,
        prior: Study | str | os.PathLike[str] | Callable[[Params], Any] | None = None,
    ) -> None:
        definition = Definition(
            Space(space), _listed(feedback), cast(Any, objective), maximize, downtime, fit,
            _listed(constraints), max_step or {}, start,
            goal=storable_goal(goal), policy=storable(policy), kernel=deepcopy(kernel), model=model,
        )  # fmt: skip
        definition.check_columns()
        path = None if storage is None else _path(storage)
        if callable(prior):
            definition.simulation = prior
        if prior is not None and (path or not definition.calls_its_prior_alone):
            definition.prior = _stored_prior(path) or _tabulated(prior, definition)
        drawn = secrets.randbits(63) if seed is None else count("seed", seed, 0, 2**64)
        described = {**definition.describe(), "seed": drawn, "identity": secrets.token_hex(8)}
        try_model(definition, device)
        database = Database(path)
        database.found(described)
        self._core = Core(database, definition, device)
        if seed is not None and drawn != self.seed:
            raise ValueError(f"the stored study has seed {self.seed}, not {seed}")

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        feedback: Feedback | Sequence[Feedback] = (),
        kernel: Kernel | None = None,
        constraints: Constraint | Sequence[Constraint] = (),
        objective: Composite | None = None,
        goal: Goal | None = None,
        policy: Policy | None = None,
        model: Surrogate | None = None,
        prior: Callable[[Params], Any] | None = None,
        device: str | torch.device | None = None,
    ) -> Study:
        """Open a stored study.

        Args:
            path: Its file.
            feedback: Your own kinds. Code is never stored, so these are given again.
            kernel: Your own kernel, likewise.
            constraints: Your feasibility functions, likewise.
            objective: Your function of the outputs, likewise.
            goal: Your own goal, and likewise your `policy` and `model`.
            prior: Your function. Without it, the stored table of its values stands in for it.
            device: Where the model lives.

        Returns:
            The study, which goes on storing in that file.

        Raises:
            ValueError: If the file is no study, or something of your own is missing.

        Examples:
            >>> _ = kpm.Study({"x": (0, 1)}, kpm.Value(), storage="s.db").ask()
            >>> len(kpm.Study.load("s.db").pending)
            1
        """
        database, study = Database(_path(path), create=False), cls.__new__(cls)
        own = _listed(feedback), deepcopy(kernel), _listed(constraints), objective
        parts = {"goal": storable_goal(goal), "policy": storable(policy), "model": model}
        definition = Definition.restore(database.get("definition"), *own, **parts)
        if prior is not None and not callable(prior):
            raise ValueError(f"only a prior that is a function is given again, not {short(prior)}")
        definition.simulation = prior
        study._core = Core(database, definition, device)
        return study

    @overload
    def ask(
        self, n: None = None, *, context: Params | None = None, voter: str | None = None
    ) -> Query: ...
    @overload
    def ask(
        self, n: int, *, context: Params | None = None, voter: str | None = None
    ) -> list[Query]: ...
    def ask(
        self, n: int | None = None, *, context: Params | None = None, voter: str | None = None
    ) -> Query | list[Query]:
        """The next query, or a list of `n`. Each complements those still pending.

        Args:
            n: How many, up to 1,000.
            context: The present value of each `Context`.
            voter: Who will answer. They are asked what tells most about the population's optimum.

        Returns:
            What to measure. It has been stored already.

        Raises:
            ValueError: If no setting meets the constraints.

        Examples:
            >>> [query.id for query in kpm.Study({"x": (0, 1)}, kpm.Value()).ask(2)]
            [1, 2]
        """
        context, voter = self._core.definition.context(context), self._core.voter(voter)
        if n is None:
            return self._core.ask(context, voter=voter)
        return self._core.ask_batch(count("n", n, 0, MAX_BATCH), context, None, voter)

    def tell(
        self,
        query: Query | int,
        result: Any = None,
        *,
        noise: Any = None,
        voter: str | None = None,
        shown: Sequence[int] | None = None,
        readings: Mapping[str, Any] | None = None,
        params: Params | Sequence[Params] | None = None,
    ) -> Observation:
        """Record the result of a query.

        Args:
            query: The query, or its id.
            result: As its kind of feedback is told.
            noise: This one result's standard deviation, in place of its kind's.
            voter: Who answered, by any name. By default, whoever was asked.
            shown: The indices of `query.points` as they were shown, from left to right. It tells
                a habit of clicking one side from a taste. `result` still refers to `points`.
            readings: What each `Limit` read, by name. For several points, a list of readings.
            params: Where some or all of the knobs really were, if that was read back. For several
                points, a list. The record has these, but `max_step` counts from what was asked.

        Returns:
            The record.

        Raises:
            ValueError: If the query is not pending, or the result has the wrong form.

        Examples:
            >>> study = kpm.Study({"x": (0, 1)}, kpm.Value())
            >>> study.tell(study.ask(), 1.5, noise=0.2).status
            'done'
        """
        with self._core.history.current() as history:
            asked = history.find(query)
        kind = self._core.definition.schema(asked.feedback)
        outcome = kind.outcome(result, noise, voter, shown)
        outcome |= position.read_back(self._core.definition, asked, query, params)
        outcome |= self._core.definition.limit_readings(readings, kind.points)
        return deepcopy(self._core.history.close(query, **outcome))

    def add(
        self,
        params: Params | Sequence[Params],
        result: Any = None,
        *,
        other: Params | None = None,
        feedback: str | None = None,
        noise: Any = None,
        voter: str | None = None,
        shown: Sequence[int] | None = None,
        readings: Mapping[str, Any] | None = None,
    ) -> Observation:
        """Record a result that nobody asked for. It may lie outside the bounds.

        Args:
            params: The setting, or a list of as many as the kind takes.
            result: As for `tell`.
            other: The second setting of a duel.
            feedback: The name of the kind, if the study has several.
            noise: As for `tell`, and likewise `voter`, `shown` and `readings`.

        Returns:
            The record.

        Raises:
            ValueError: If a setting or the result has the wrong form.

        Examples:
            >>> study = kpm.Study({"x": (0, 1)}, kpm.Duel())
            >>> study.add({"x": 0.2}, "b", other={"x": 0.7}).id
            1
        """
        kind = self._core.definition.schema(feedback)
        outcome = kind.outcome(result, noise, voter, shown)
        outcome |= self._core.definition.limit_readings(readings, kind.points)
        points = _listed(params) + ([] if other is None else [other])
        with self._core.history.transaction():
            record = self._core.enter(points, feedback)
            return deepcopy(self._core.history.close(record, **outcome))

    def fail(
        self, query: Query | int, note: str = "", *, readings: Mapping[str, Any] | None = None
    ) -> Observation:
        """Record that a query gave no result. Settings near it are avoided until some succeed.

        Args:
            query: The query, or its id.
            note: Why it failed.
            readings: What each `Limit` read all the same, as for `tell`.

        Returns:
            The record.

        Raises:
            ValueError: If the query is not pending, or a reading has the wrong form.

        Examples:
            >>> study = kpm.Study({"x": (0, 1)}, kpm.Value(), constraints=kpm.Limit("loss", high=1))
            >>> study.fail(study.ask(), "beam dump", readings={"loss": 5.0}).readings
            {'loss': 5.0}
        """
        with self._core.history.current() as history:
            points = len(history.find(query).points)
        read = self._core.definition.limit_readings(readings, points)
        return deepcopy(self._core.history.close(query, status="failed", note=str(note), **read))

    def correct(
        self,
        query: Query | int,
        result: Any = ...,
        *,
        noise: Any = ...,
        voter: str | EllipsisType | None = ...,
        shown: Sequence[int] | EllipsisType | None = ...,
        readings: Mapping[str, Any] | EllipsisType = ...,
        context: Params | EllipsisType = ...,
        failed: str | EllipsisType = ...,
    ) -> Observation:
        """Change what a query was told. It keeps its id, and whatever is left out here.

        A correction is no move of the machine. If it changes a safe limit's reading, the pending
        queries are withdrawn, though one that was measured already can still be told.

        Args:
            query: The query, or its id.
            result: The right result. With one, a failed or retracted query counts as done.
            noise: As for `tell`, and likewise `voter` and `shown`. None removes it.
            readings: The right readings of some limits, by name. None removes one.
            context: The right values of some contexts, by name.
            failed: Why it really gave no result. The query becomes a failed one.

        Returns:
            The record.

        Raises:
            ValueError: If the query is pending, or a value has the wrong form.

        Examples:
            >>> study = kpm.Study({"x": (0, 1)}, kpm.Value())
            >>> told = study.add({"x": 0.5}, 79.0, noise=0.2)
            >>> _ = study.correct(told, 7.9)
            >>> [(each.id, each.result, each.noise) for each in study.observations]
            [(1, 7.9, 0.2)]
        """
        given = {"result": result, "noise": noise, "voter": voter, "shown": shown}
        given |= {"readings": readings, "context": context, "failed": failed}
        given = {name: value for name, value in given.items() if value is not ...}
        return deepcopy(corrections.correct(self._core, query, given))

    def retract(self, query: Query | int) -> None:
        """Undo a result or a failure, or drop a pending query. It stays in `history`.

        Retracting a safe limit's reading withdraws the pending queries, as `correct` does.

        Raises:
            ValueError: If the query is unknown, or retracted already.
        """
        corrections.retract(self._core, query)

    def set_bounds(self, bounds: Mapping[str, tuple[float, float]]) -> None:
        """Widen or narrow numeric parameters. Results outside the new bounds still count.

        Args:
            bounds: `(low, high)` by name. Equal bounds hold a parameter fixed.

        Raises:
            ValueError: If a name is not that of a number, a period would change, or no parameter
                would be left to choose.
        """
        self._core.set_bounds(bounds)

    def set_position(self, params: Params) -> None:
        """Say where the knobs are now, without a reading, so that `max_step` counts from there.

        This holds even if a query that was asked earlier is told afterwards.

        Args:
            params: A value for each parameter, and none for a context.

        Raises:
            ValueError: If the setting lacks a parameter, or has an impossible value.

        Examples:
            >>> study = kpm.Study({"x": (0, 1)}, kpm.Value(), max_step={"x": 0.1})
            >>> study.set_position({"x": 0.95})
            >>> study.ask().params["x"] >= 0.85
            True
        """
        space = self._core.definition.space
        self._core.history.move([space.check(params, list(space.chosen))])

    def add_parameter(self, name: str, parameter: Any, value: Any) -> None:
        """Start to vary something that was held constant so far. Every result still counts.

        It comes last in the space. Old gradients and Hessians lack its entries, and a screen's or
        a stencil's offsets are 0 along it.

        Args:
            name: Its name.
            parameter: `(low, high)`, or anything else that a space holds.
            value: What it was in every query so far, the pending ones too.

        Raises:
            ValueError: If the name is taken, the value is impossible, or the kernel or a kind's
                `noise` fits only the old parameters.

        Examples:
            >>> study = kpm.Study({"x": (0, 1)}, kpm.Gradient())
            >>> _ = study.add({"x": 0.5}, [2.0])
            >>> study.add_parameter("heat", (10, 40), 21)
            >>> study.history[0].params, study.history[0].result
            ({'x': 0.5, 'heat': 21.0}, [2.0, None])
        """
        self._core.add_parameter(name, parameter, value)

    def best(self, *, context: Params | None = None, voter: str | None = None) -> Best:
        """The recommendation.

        Args:
            context: The value of each `Context`.
            voter: Whose taste. By default, the population's.

        Returns:
            The setting, how good it is, and a `note` if it deserves doubt.

        Raises:
            ValueError: If there is no result yet.

        Examples:
            >>> study = kpm.Study({"n": kpm.Integer(0, 1)}, kpm.Value(noise=0))
            >>> _ = study.add({"n": 0}, 1.0), study.add({"n": 1}, 3.0)
            >>> study.best().params, study.best().note
            ({'n': 1}, 'The space is used up: all 2 settings have been tried.')
        """
        return self._core.best(self._core.definition.context(context), self._core.voter(voter))

    def predict(
        self,
        points: Sequence[Params] | Params | pd.DataFrame,
        *,
        output: str | None = None,
        voter: str | None = None,
    ) -> Prediction:
        """The posterior of the objective. With no result it has no units yet.

        Args:
            points: One setting, a list of them, or a table.
            output: The name of an output or a `Limit`, to predict that instead.
            voter: As for `best`.

        Returns:
            A mean and a standard deviation for each.

        Raises:
            ValueError: If a setting lacks a parameter, or has an impossible value.

        Examples:
            >>> study = kpm.Study({"x": (0, 1)}, kpm.Value(noise=0))
            >>> _ = study.add({"x": 0.2}, 1.0), study.add({"x": 0.8}, 3.0)
            >>> study.predict({"x": 0.8}).mean.round(2)
            array([3.])
        """
        rows: Any = points
        if hasattr(rows, "columns"):
            rows = rows.to_dict("records")
        elif hasattr(rows, "keys") or not isinstance(rows, Iterable):
            rows = [rows]
        checked = list(map(self._core.definition.space.check, rows))
        with self._core.fitted({}, self._core.voter(voter)) as now:
            if output is None:
                return now.answers().predict(checked)
            task = self._core.definition
            known_names("output", [output], [*task.outputs, *task.told_limits])
            return Prediction(*now.fit.output(output, task.space.encode(checked)), False)

    def calibration(self) -> dict[str, Array]:
        """What has been learned of how each `Screen` is mounted.

        Aligning may need only a part of a map. If the rest is a guess, a warning is logged.

        Returns:
            By the screen's name, the matrix M for which its true offsets are `offsets @ M`. It is
            the identity where the offsets are taken as they are.

        Examples:
            >>> screen = kpm.Screen(np.linspace(-1, 1, 41), calibration=1)
            >>> study = kpm.Study({"x": (-1, 1)}, [kpm.Value(), screen])
            >>> for x in (0.0, 0.4):  # the camera is the wrong way round
            ...     image = np.exp(-50 * (x - screen.offsets[:, 0] - 0.2) ** 2)
            ...     _ = study.add({"x": x}, image, feedback="screen")
            >>> study.calibration()["screen"].round(1)
            array([[-1.]])
        """
        maps, doubt = self._core.calibration()
        if doubt:
            logging.getLogger("kpm").warning("%s", doubt)
        return maps

    def compare(self, a: Params | Any, b: Params | Any, *, voter: str | None = None) -> Comparison:
        """Whether one setting is really better than another.

        Args:
            a: A setting or, if the space has one parameter, just its value.
            b: The other.
            voter: As for `best`.

        Returns:
            The `mean` and `std` of f(a) − f(b), and the `probability` that `a` is the better.

        Raises:
            ValueError: If a setting is impossible, or there is no result yet.

        Examples:
            >>> study = kpm.Study({"tea": kpm.Choice(["green", "black"])}, kpm.Duel())
            >>> _ = [study.add({"tea": "green"}, "a", other={"tea": "black"}) for _ in range(5)]
            >>> study.compare("green", "black").probability > 0.9
            True
        """
        space = self._core.definition.space
        return self._core.compare(space.setting(a), space.setting(b), self._core.voter(voter))

    def ranking(self, *, context: Params | None = None, voter: str | None = None) -> pd.DataFrame:
        """Every allowed setting of a finite space, best first.

        Args:
            context: As for `best`, and likewise `voter`.

        Returns:
            A table indexed by setting: `mean` and `std` as from `predict`; `p_best`, the
            probability that it is the best; `rank_low` and `rank_high`, which hold its rank with
            probability 90%; and under `Top`, `p_top`. Settings that may well exceed a `Limit` are
            left out.

        Raises:
            ValueError: If the space has more than 100,000 settings, or there is no result yet.

        Examples:
            >>> study = kpm.Study({"tea": kpm.Choice(["green", "black", "mint"])}, kpm.Rank(3))
            >>> _ = study.add([{"tea": "green"}, {"tea": "black"}, {"tea": "mint"}], [2, 0, 1])
            >>> list(study.ranking().index)
            ['mint', 'green', 'black']
        """
        return self._core.ranking(self._core.definition.context(context), self._core.voter(voter))

    def describe(self) -> str:
        """The model, goal and policy in use, and why, and what the results have made of the model.

        Examples:
            >>> print(kpm.Study({"n": kpm.Integer(0, 9)}, kpm.Value()).describe())
            Model: a Gaussian process with a lengthscale for each axis.
            Goal: the optimum, where every query's reward counts.
            Policy: information-directed sampling, with the posterior gap and directed gain.
            No parameter is continuous, so there is no local model.
        """
        with self._core.fitted({}) as now:
            present = now.fit.describe() if now.fit.data.fields else ""
            return now.method.describe() + (present and f"\nAt present it uses {present}.")

    @property
    def seed(self) -> int:
        """The one that was given, or else the one that was drawn."""
        return self._core.seed

    @property
    def observations(self) -> list[Observation]:
        """The results that count, in the order told."""
        with self._core.history.current() as history:
            return deepcopy(history.done)

    @property
    def pending(self) -> list[Query]:
        """The queries that await a result."""
        with self._core.history.current() as history:
            return [as_query(record) for record in history.pending.values()]

    @property
    def history(self) -> list[Observation]:
        """Every query by id, whether pending, done, failed or retracted."""
        with self._core.history.current() as history:
            return deepcopy(list(history.records.values()))

    @property
    def model(self) -> FunctionalGP:
        """A copy of the Gaussian process of the whole space, as a BoTorch model.

        It is on the unit cube, rescaled, warped if `describe` says so, and always maximising.
        """
        with self._core.fitted({}) as now:
            return deepcopy(now.fit.model)

    def import_table(
        self,
        table: str | os.PathLike[str] | pd.DataFrame,
        *,
        rename: Mapping[str, str] | None = None,
        feedback: str | None = None,
        repeats: str | None = None,
        decimal: str | None = None,
        sheet: str | None = None,
        encoding: str | None = None,
    ) -> Imported:
        """Record all rows of a CSV file, workbook or DataFrame, or none. No reading is a failure.

        Args:
            rename: From the table's column names to the study's, as in `{"EMIT": "value"}`.
            feedback: The kind of the rows that name none.
            repeats: "skip" or "add" rows that the study has already. By default they are skipped
                if they are clearly the same measurements, and refused if that is in doubt.
            decimal: "." or ",", if numbers such as 1.234 leave it in doubt.
            sheet: The workbook's sheet, if several fit.
            encoding: That of a text file, if it is not UTF-8.
        """
        from kpm.study.tables.transfer import import_table

        options = (
            feedback and self._core.definition.schema(feedback).name,
            repeats,
            decimal,
            sheet,
            encoding,
        )
        return import_table(self._core.definition, self._core.history, table, rename, *options)

    def export_table(
        self, path: str | os.PathLike[str] | None = None, *, overwrite: bool = False
    ) -> pd.DataFrame:
        """Every query as a row.

        Args:
            path: A .csv, .tsv or .xlsx file to write as well. An earlier export is replaced.
            overwrite: Replace any other file too.

        Raises:
            ValueError: If the file exists and is no export, or something has been added to it.
        """
        from kpm.study.tables.transfer import export_table

        return export_table(self._core.definition, self._core.history, path, overwrite)

    def optimize(
        self,
        evaluate: Callable[[Query], Any],
        budget: int,
        *,
        executor: Executor | None = None,
        workers: int | None = None,
        callback: Callable[[Observation], Any] | None = None,
        tolerance: float | None = None,
        context: Callable[[], Params] | None = None,
        progress: bool = True,
        restore: Callable[[Params], Any] | None = None,
        fatal: type[Exception] | tuple[type[Exception], ...] = (),
    ) -> Best:
        """Evaluate `budget` more queries, first any that an interrupted run left pending.

        With a `Limit`, `evaluate` returns `(result, readings)`.
        An exception or NaN from `evaluate(query)` is a failed query, and the run goes on. It keeps
        those of its limits' readings that are finite, as in `(nan, {"loss": 5.0})`.
        After Ctrl-C, running evaluations are recorded before KeyboardInterrupt is raised.

        Args:
            executor: Where evaluations run, `workers` at a time: by default, as many as it has.
            callback: Gets each finished or failed query. Returning True stops the run.
            tolerance: Stop once `best().regret` is below it, given at least 10 results.
            context: Gives the present context before each query.
            progress: Show a bar on stderr.
            restore: After a failed query, an error or Ctrl-C, it is called with the last setting
                that gave a result within the limits, or else with the `start`.
            fatal: Exceptions that stop the run at once. The query fails, and they are raised.

        Raises:
            ValueError: A result was malformed, or `evaluate` cannot be sent to the executor.
            RuntimeError: Ten evaluations in a row raised, or the study ends with no result.
        """
        from kpm.study.running import Run

        options = executor, workers, callback, tolerance, context, progress, restore, fatal
        return Run(self, self._core, evaluate, budget, *options).run()

    def __repr__(self) -> str:
        return f"<Study: {summary.line(self._core)}>"

    def _repr_html_(self) -> str:
        return summary.notebook(self._core)


def _stored_prior(path: Path | None) -> Table | None:
    """That of the study in this file, so that reopening it does not run a simulation again."""
    if path is None or not path.is_file() or not path.stat().st_size:
        return None
    if (table := Database(path, create=False).get("definition").get("prior")) is None:
        raise ValueError("the stored study has no prior: leave it out, or store this one elsewhere")
    return cast(Table, table)


def _tabulated(prior: Any, definition: Definition) -> Table:
    earlier = Study.load(prior) if isinstance(prior, str | os.PathLike) else prior
    if isinstance(earlier, Study):
        theirs = core_of(earlier).definition.space
        return of_study(definition.known, theirs, earlier.observations, earlier.predict)
    if not callable(prior):
        raise ValueError(f"prior must be a study, its file or a function, not {short(prior)}")
    if definition.outputs:
        from kpm.surrogates.outputs.readings import Outcomes

        prior = cast(Any, Outcomes(definition).prior).objective
    return of_function(definition.known, prior, whole=not definition.outputs)


def core_of(study: Study) -> Core:
    """The workings of a study, for the rest of kpm."""
    if not isinstance(study, Study):
        raise ValueError(f"expected a kpm.Study, not {short(study)}")
    return study._core


def _path(given: str | os.PathLike[str]) -> Path:
    return Path(given).expanduser().absolute()


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]
