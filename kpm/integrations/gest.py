"""A study as a gest-api generator, which Xopt and libEnsemble can drive."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from kpm._checks import plain, short
from kpm._extras import require
from kpm.study import (
    Choice,
    Context,
    Feedback,
    Integer,
    Items,
    Limit,
    Observation,
    Outputs,
    Real,
    Stencil,
    Study,
    Value,
)
from kpm.study.internal import Core, Field, Params, ResultSchema, core_of

gest_api = require("gest_api", "gest")
specs = require("gest_api.vocs", "gest")

__all__ = ["Generator"]

Row = dict[str, Any]


class Generator(gest_api.Generator):  # type: ignore[name-defined]
    """Suggests settings for a VOCS with one objective, and learns from their outputs.

    Values are read from the objective's output. Any other part of a result is read from the output
    of its name ("gradient", "hessian", "screen"), or from its table columns ("d_x", "d_y"). With
    several kinds of feedback, each point names the one to measure under the key "feedback".

    Each of the VOCS's constraints is a `Limit`, read from the output of its name. To make one safe,
    or to tell its noise, give a `Limit` of that name as `constraints=`. If that is
    `with_gradient`, its gradient is read from the output "NAME_gradient".

    Later changes to the VOCS's bounds and constants are followed.

    Args:
        vocs: The variables, the objective, and any constraints and constants.
        feedback: One kind or a list, `Value()` by default. With `objective=` a `Match` or a
            function, the default is the VOCS's observables as `Outputs`.
        context: Gives the contextual variables' present values. By default the last ingested are
            used, and before that the middle of their domains.
        **options: As for `Study`, such as `goal`, `seed`, `max_step` and `storage`.

    Raises:
        ValueError: The VOCS has several objectives, or a kind is a duel.

    Examples:
        >>> from gest_api.vocs import VOCS
        >>> from kpm.integrations.gest import Generator
        >>> vocs = VOCS(variables={"x": [0, 1]}, objectives={"f": "MINIMIZE"})
        >>> generator = Generator(vocs)
        >>> generator.ingest([{"x": 0.5, "f": 2.0}])
        >>> generator.study.observations[0].result
        2.0
    """

    returns_id = True

    def __init__(
        self,
        vocs: Any,
        feedback: Feedback | Sequence[Feedback] | None = None,
        *,
        context: Callable[[], Params] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(vocs)
        if "maximize" in options:
            raise ValueError("the VOCS says whether to maximise: leave out maximize=")
        self.vocs, self._present, self._started = vocs, context, False
        self._followed = deepcopy(vocs)
        self._reported: set[str] = set()  # the contexts that the evaluator has been seen to give
        self._tabled: set[int] = set()  # the records that stand for rows that were ingested
        ((self._objective, sense),) = vocs.objectives.items()
        space = {
            name: _parameter(name, variable)
            for name, variable in vocs.variables.items()
            # libEnsemble only passes on keys that are declared, so "feedback" may be among them
            if name != "feedback" and name not in _constants(vocs)
        }
        maximize = isinstance(sense, specs.MaximizeObjective)
        given = options.get("constraints", [])
        given = list(given) if isinstance(given, list | tuple) else [given]
        named = {each.name for each in given if isinstance(each, Limit)}
        limits = [
            limit_of(name, each) for name, each in vocs.constraints.items() if name not in named
        ]
        options["constraints"] = [*given, *limits]
        if feedback is None and not isinstance(options.get("objective"), Stencil | None):
            feedback = Outputs(sorted(vocs.observables))
        self._study = Study(space, feedback or Value(), maximize=maximize, **options)
        if any(kind.points > 1 for kind in self._core.definition.feedback):
            raise ValueError("a gest-api point is one setting: run duels with kpm.Study")

    @property
    def study(self) -> Study:
        """The study behind it, for `best()` and `predict()`, within the VOCS's present bounds.

        Raises:
            ValueError: The VOCS has changed in more than its bounds, constants and observables.
        """
        now, then = self.vocs, self._followed
        if now != then:
            bounds = {
                name: tuple(variable.domain)
                for name, variable in now.variables.items()
                if variable != then.variables.get(name) and hasattr(variable, "domain")
            }
            if _fixed_part(now) != _fixed_part(then):
                raise ValueError(
                    "only a VOCS's bounds, constants and observables can change during a run: "
                    "make a new Generator, and give it the data so far"
                )
            if bounds:
                self._study.set_bounds(bounds)
            self._followed = deepcopy(now)
        return self._study

    @property
    def data(self) -> pd.DataFrame:
        """The study's table. Xopt's `remove_data` and `reset_data` assign the rows that remain.

        The results of the other ingested rows are then retracted, or all results if no row remains.
        """
        return self._study.export_table()

    @data.setter
    def data(self, table: pd.DataFrame) -> None:
        rows: Any = table.to_dict("records")
        with self._core.history.transaction():
            before = self._tabled if rows else self._closed().keys()
            kept = self._ingest(rows, self._closed())
            for number in sorted((before - kept) & self._closed().keys()):
                self._study.retract(number)
        self._tabled = kept

    @property
    def _core(self) -> Core:
        return core_of(self._study)

    def _closed(self) -> dict[int, Observation]:
        """The results and failures that count, by id."""
        records = self._core.history.records.values()
        return {each.id: each for each in records if each.status in ("done", "failed")}

    def _validate_vocs(self, vocs: Any) -> None:
        senses = list(vocs.objectives.values())
        if len(senses) != 1 or isinstance(senses[0], specs.ExploreObjective):
            raise ValueError(
                f"kpm needs one objective, to MINIMIZE or MAXIMIZE, not {short(vocs.objectives)}"
            )

    def suggest(self, num_points: int | None = None) -> list[Row]:
        """That many points, or one. Contextual variables are left for the evaluator to report.

        Raises:
            ValueError: `num_points` is not a whole number within the limit of `Study.ask`.
        """
        space, kinds = self._core.definition.space, self._core.definition.kinds
        queries = self.study.ask(1 if num_points is None else num_points, context=self._context())
        self._started = True
        return [
            {name: query.params[name] for name in space.chosen}
            | _constants(self.vocs)
            | {"_id": query.id}
            | ({"feedback": query.feedback} if len(kinds) > 1 else {})
            for query in queries
        ]

    def generate(self, n_candidates: int) -> list[Row]:
        """`suggest`, by the name under which AsynchronousXopt calls it."""
        return self.suggest(n_candidates)

    def _context(self) -> Params:
        if self._present is not None:
            return self._present()
        names, done = self._core.definition.space.contexts, self._core.history.sync().done
        if done:
            return {name: done[-1].params[name] for name in names}
        return {name: sum(self.vocs.variables[name].domain) / 2 for name in names}

    def ingest(self, results: list[Row]) -> None:
        """Record all of these rows or, if one is malformed, none.

        NaN marks a missing number. A row with no number, with `xopt_error`, or with a constraint
        that is not finite, is a failed query.
        Rows of an earlier run, from Xopt's `add_data` or libEnsemble's `H0`, go as in `add_data`.

        Raises:
            ValueError: A row lacks a variable or an output, or has an id that was never suggested.
        """
        with self._core.history.transaction():
            strays = [row for row in results if _id(row) is not None and not self._answers(row)]
            known = self._closed()
            if self._started and not any("xopt_error" in row for row in strays):
                tabled = self._ingest(results, None)
            else:
                repeats = set() if strays else self._tabled  # these rows are further measurements
                tabled = self._ingest(results, {i: known[i] for i in known.keys() - repeats})
        self._tabled |= tabled

    def add_data(self, data: pd.DataFrame | None) -> None:
        """Ingest the table of an earlier run, as `Xopt(data=...)` does.

        Results that the study has already are skipped. An id counts only if it is that of a pending
        query with the row's settings.

        Raises:
            ValueError: A row lacks a variable or an output.
        """
        rows: Any = [] if data is None else data.to_dict("records")
        with self._core.history.transaction():
            tabled = self._ingest(rows, self._closed())
        self._tabled |= tabled

    def _asked(self, row: Row) -> Observation | None:
        """The query that has the row's id and settings, if any has."""
        query = self._core.history.records.get(_id(row))
        chosen = [name for name in self._core.definition.space.chosen if name in row]
        return query if query and all(row[name] == query.params[name] for name in chosen) else None

    def _answers(self, row: Row) -> bool:
        return (query := self._asked(row)) is not None and query.status == "pending"

    def _ingest(self, rows: list[Row], known: dict[int, Observation] | None) -> set[int]:
        """Record rows, and return the ids of their records.

        Args:
            known: If the rows may be of an earlier run, the records that they may repeat.
        """
        earlier, definition, tabled = known is not None, self._core.definition, set()
        twins = defaultdict(list)
        for _, each in sorted((known or {}).items()):
            twins[_content(each.feedback, each.params, each.result)].append(each.id)
        rows = [row for row in rows if row.get("sim_ended", True)]
        self._reported |= {n for n in definition.space.contexts for r in rows if plain(r.get(n))}
        shots = [(self._identify(row, earlier), row) for row in rows]
        for (number, name, params, *_), group in groupby(shots, lambda shot: shot[0]):
            kind, same = definition.schema(name), [row for _, row in group]
            results, readings = list(self._results(kind, same)), self._readings(same)
            note = "the evaluation failed"
            if any(results) and (lacking := [n for n in definition.measured if n not in readings]):
                read = [parts and kind.join(parts) for parts in results]
                note = f"{', '.join(lacking)} was not finite, and {self._objective} read "
                note, results = note + short(read if len(read) > 1 else read[0]), [None]
            for parts in results:
                result = None if parts is None else kind.join(parts)
                if earlier and number is None:
                    _require_evaluated(same[0], parts)
                    parsed = None if parts is None else kind.parse(result)
                    if ids := twins[_content(name, definition.space.check(params), parsed)]:
                        tabled.add(ids.pop(0))
                        continue
                query = self._query(number, name, params)
                told = {n: readings[n] for n in definition.told_limits if n in readings}
                if parts is None:
                    self._study.fail(query, note, readings=told)
                else:
                    self._study.tell(query, result, readings=told)
                tabled.add(query.id)
                number, readings = None, {}  # further shots at one setting are results of their own
        return tabled

    def _identify(self, row: Row, earlier: bool) -> tuple[int | None, str, Params, Any, Any]:
        """The query that a row answers, its kind, where it was measured, and its evaluation."""
        space, number = self._core.definition.space, _id(row)
        query = self._asked(row) if earlier or number is None else self._core.history.find(number)
        params = {n: plain(row[n]) for n in space.parameters if not pd.isna(row.get(n))}
        for name in set(space.contexts) - self._reported if _is_zero_filled(row) else ():
            if self._present is None or query is None:
                raise ValueError(
                    f"libEnsemble has left the contextual variable {name!r} at 0: give the "
                    "generator context=, and in H0 fill in the values that it had"
                )
            params.pop(name, None)
        evaluation = number, None if pd.isna(time := row.get("xopt_runtime")) else time
        if query is not None:
            answered = None if earlier and query.status != "pending" else query.id
            return answered, query.feedback, query.params | params, *evaluation
        if pd.isna(kind := row.get("feedback")):  # made elsewhere: the first kind that it fits
            kinds = list(self._core.definition.kinds.values())
            fits = (k for k in kinds if k.fields and all(self._has(f, row) for f in k.fields))
            kind = next(fits, kinds[0]).name
        return None, str(kind), params, *evaluation

    def _has(self, field: Field, row: Row) -> bool:
        keys = [self._key(field), *(field.columns or ())]
        return any(np.any(pd.notna(row.get(key))) for key in keys)

    def _key(self, field: Field) -> str:
        return self._objective if field.name == "value" else field.name

    def _results(self, kind: ResultSchema, rows: list[Row]) -> Iterator[list[Any] | None]:
        """The parts of each result in consecutive rows for one setting, or None for a failure.

        Xopt spreads list outputs over rows. They are an array's entries if a field needs one more
        axis than a row has, and otherwise repeated shots. It copies every other output to each of
        these rows, so what is the same in all rows of one evaluation was read once.
        """
        if plain(rows[0].get("xopt_error")) is True:
            yield None
            return
        rows = [shot for row in rows for shot in self._spread(kind, row)]
        columns = [np.array([self._part(f, row) for row in rows], float) for f in kind.fields]
        spread = [c.ndim == len(f.shape) for f, c in zip(kind.fields, columns, strict=True)]
        size = kind.fields[spread.index(True)].shape[0] if any(spread) else 1
        if len(rows) > size and (_id(rows[0]) is not None or "xopt_error" in rows[0]):
            copies = [
                (column == column[0]) | np.isnan(column) & np.isnan(column[0]) for column in columns
            ]
            if all(copy.all() for copy in copies):
                rows = rows[:size]
            for field, column, copy in zip(kind.fields, columns, copies, strict=True):
                one_output = self._key(field) in rows[0]
                column[size:] = np.where(copy.all(None if one_output else 0), np.nan, column[size:])
        for start in range(0, len(rows), size):
            parts = [
                column[start : start + size] if entries else column[start]
                for column, entries in zip(columns, spread, strict=True)
            ]
            failed = parts and not any(np.isfinite(part).any() for part in parts)
            yield None if failed else [np.ma.masked_invalid(part).tolist() for part in parts]

    def _spread(self, kind: ResultSchema, row: Row) -> list[Row]:
        """A row for each shot, as Xopt makes of a list and AsynchronousXopt does not."""
        axes = {column: 0 for field in kind.fields for column in field.columns or ()}
        axes |= {self._key(field): len(field.shape) for field in kind.fields}
        lists = {
            key: row[key]
            for key, count in axes.items()
            if isinstance(row.get(key), list | np.ndarray) and np.ndim(row[key]) > count
        }
        if len({len(shots) for shots in lists.values()}) > 1 or not all(map(len, lists.values())):
            raise ValueError(f"the outputs {list(lists)} must each list the same number of shots")
        shots = zip(*lists.values(), strict=True)
        return [row | dict(zip(lists, shot, strict=True)) for shot in shots] or [row]

    def _part(self, field: Field, row: Row) -> Any:
        if (key := self._key(field)) in row:
            return row[key]
        columns = field.columns if field.shape else None
        if columns and all(column in row for column in columns):
            return [row[column] for column in columns]
        wanted = f"{key!r} or {columns}" if columns else repr(key)
        raise ValueError(f"the evaluator must return {wanted}; this row has {short(list(row))}")

    def _readings(self, rows: list[Row]) -> Row:
        """Each limit's mean over the shots of one evaluation, unless any of them is not finite."""
        readings, width = {}, len(self._core.definition.space.chosen)
        for name, limit in self._core.definition.measured.items():
            sloped = limit.with_gradient and name in self._core.definition.told_limits
            sizes = {name: 1, f"{name}_gradient": width} if sloped else {name: 1}
            means = []
            for key, size in sizes.items():
                shots = np.hstack([np.ravel(row.get(key, np.nan)) for row in rows]).astype(float)
                if key not in rows[0] and plain(rows[0].get("xopt_error")) is not True:
                    raise ValueError(f"the evaluator must return the constraint {key!r}")
                if len(shots) and np.isfinite(shots).all():
                    if len(shots) % size:
                        raise ValueError(f"{key!r} must have {size} numbers, not {len(shots)}")
                    means.append(shots.reshape(-1, size).mean(0))
            if len(means) == len(sizes):
                readings[name] = (means[0].item(), means[1]) if means[1:] else means[0].item()
        return readings

    def _query(self, number: int | None, name: str, params: Params) -> Observation:
        """The query with this id, or a new one if that was for another setting."""
        query = None if number is None else self._core.history.find(number)
        if query is not None and query.status == "pending" and query.params != params:
            self._study.retract(query)  # the machine went elsewhere, or the context moved on
            query = None
        return query or self._core.enter([params], name)


def _constants(vocs: Any) -> Row:
    """The VOCS's constants, and its variables that have only one value."""
    choices = {name: getattr(each, "values", ()) for name, each in vocs.variables.items()}
    single = {name: next(iter(values)) for name, values in choices.items() if len(values) == 1}
    return {name: constant.value for name, constant in vocs.constants.items()} | single


def _fixed_part(vocs: Any) -> tuple[Any, ...]:
    """What a study cannot change of a VOCS."""
    variables = {n: (type(v), vars(v) | {"domain": None}) for n, v in vocs.variables.items()}
    return variables, vocs.objectives, vocs.constraints


def limit_of(name: str, constraint: Any) -> Limit:
    if isinstance(constraint, specs.BoundsConstraint):
        return Limit(name, *constraint.range)
    high = isinstance(constraint, specs.LessThanConstraint)
    return Limit(name, high=constraint.value) if high else Limit(name, low=constraint.value)


def _id(row: Row) -> Any:
    number = plain(row.get("_id"))
    if isinstance(number, float) and number.is_integer():  # as in a column with blanks
        return int(number)
    return None if pd.isna(number) else number


def _content(feedback: str, params: Params, result: Any) -> str:
    return json.dumps([feedback, params, result])


def _is_zero_filled(row: Row) -> bool:
    """Whether the row is cut from a NumPy array, in which a 0 may never have been measured."""
    return all(isinstance(value, np.generic | np.ndarray) for value in row.values())


def _require_evaluated(row: Row, parts: list[Any] | None) -> None:
    """libEnsemble's history ends with points that were never simulated, whose outputs are 0."""
    blank = parts and not any(np.any(np.array(part, float)) for part in parts)
    if blank and _is_zero_filled(row) and "sim_ended" not in row:
        raise ValueError(
            "a row of H0 has only zeros as outputs, as if it was never simulated: give "
            'H0=H[H["sim_ended"]], or if the zeros are real, add "sim_ended" to GenSpecs.inputs'
        )


def _parameter(name: str, variable: Any) -> Any:
    if isinstance(variable, specs.DiscreteVariable):
        if all(isinstance(value, int | float) for value in variable.values):
            values = sorted(variable.values)  # as a feature, so that neighbours are alike
            return Items(pd.DataFrame({"value": values}, index=values))
        return Choice(sorted(variable.values, key=str))
    dtype = np.dtype(variable.dtype)
    if dtype.shape or not np.isfinite(variable.domain).all():
        raise ValueError(f"variable {name!r} must be a single number, with a finite domain")
    parameter = (Integer if dtype.kind in "iu" else Real)(*variable.domain)
    return Context(parameter) if isinstance(variable, specs.ContextualVariable) else parameter
