"""A study as a gest-api generator, which Xopt and libEnsemble can drive."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from kpm._checks import plain, short
from kpm._extras import require
from kpm.study import Choice, Context, Feedback, Integer, Items, Limit, Real, Study, Value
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
    or to tell its noise, give a `Limit` of that name as `constraints=`.

    Args:
        vocs: The variables, the objective, and any constraints and constants.
        feedback: One kind or a list, `Value()` by default.
        context: Gives the contextual variables' present values. By default the last ingested are
            used, and before that the middle of their domains.
        **options: As for `Study`, such as `goal`, `seed`, `max_step` and `storage`.

    Attributes:
        study: The study behind it, for `best()`, `predict()` and `retract()`.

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
        self._reported: set[str] = set()  # the contexts that the evaluator has been seen to give
        ((self._objective, sense),) = vocs.objectives.items()
        self._constants = {name: constant.value for name, constant in vocs.constants.items()}
        space = {}
        for name, variable in vocs.variables.items():
            if isinstance(variable, specs.DiscreteVariable) and len(variable.values) == 1:
                (self._constants[name],) = variable.values
            elif name != "feedback":  # libEnsemble only passes on keys that are declared
                space[name] = _parameter(name, variable)
        maximize = isinstance(sense, specs.MaximizeObjective)
        given = options.get("constraints", [])
        given = list(given) if isinstance(given, list | tuple) else [given]
        named = {each.name for each in given if isinstance(each, Limit)}
        limits = [
            _limit(name, each) for name, each in vocs.constraints.items() if name not in named
        ]
        options["constraints"] = [*given, *limits]
        self.study = Study(space, feedback or Value(), maximize=maximize, **options)
        if any(kind.points > 1 for kind in self._core.definition.feedback):
            raise ValueError("a gest-api point is one setting: run duels with kpm.Study")

    @property
    def _core(self) -> Core:
        return core_of(self.study)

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
            | self._constants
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

        NaN marks a missing number. A row with no number, or with `xopt_error`, is a failed query.
        Rows of an earlier run, from Xopt's `add_data` or libEnsemble's `H0`, go as in `add_data`.

        Raises:
            ValueError: A row lacks a variable or an output, or has an id that was never suggested.
        """
        with self._core.history.transaction():
            strays = [row for row in results if _id(row) is not None and not self._answers(row)]
            if self._started:
                earlier = any("xopt_error" in row for row in strays)
            else:
                earlier = bool(strays) or any(map(_from_libensemble, results))
            self._ingest(results, earlier)

    def add_data(self, data: pd.DataFrame | None) -> None:
        """Ingest the table of an earlier run, as `Xopt(data=...)` does.

        Results that the study has already are skipped. An id counts only if it is that of a pending
        query with the row's settings.

        Raises:
            ValueError: A row lacks a variable or an output.
        """
        rows: Any = [] if data is None else data.to_dict("records")
        with self._core.history.transaction():
            self._ingest(rows, earlier=True)

    def _answers(self, row: Row) -> bool:
        """Whether the row has the id and the settings of a pending query."""
        query = self._core.history.pending.get(_id(row))
        chosen = [name for name in self._core.definition.space.chosen if name in row]
        return query is not None and all(row[name] == query.params[name] for name in chosen)

    def _ingest(self, rows: list[Row], earlier: bool) -> None:
        history = self._core.history
        closed = (history.records[i] for i in history.closed if i not in history.dropped)
        known = Counter(_content(o.feedback, o.params, o.result) for o in closed if earlier)
        rows = [row for row in rows if row.get("sim_ended", True)]
        contexts = self._core.definition.space.contexts
        reported = {name for name in contexts for row in rows if plain(row.get(name))}
        if not earlier:
            reported = self._reported = self._reported | reported
        shots = [(self._identify(row, earlier, reported), row) for row in rows]
        for (number, name, params, *_), group in groupby(shots, lambda shot: shot[0]):
            kind, same = self._core.definition.schema(name), [row for _, row in group]
            readings = self._readings(same)
            for parts in self._results(kind, same):
                if earlier and number is None:
                    _require_evaluated(same[0], parts)
                    result = None if parts is None else kind.parse(kind.join(parts))
                    content = _content(name, self._core.definition.space.check(params), result)
                    if known[content]:
                        known[content] -= 1
                        continue
                self._record(number, name, params, parts, readings)
                number, readings = None, {}  # further shots at one setting are results of their own

    def _identify(
        self, row: Row, earlier: bool, reported: set[str]
    ) -> tuple[int | None, str, Params, Any, Any]:
        """The query that a row answers, its kind, where it was measured, and its evaluation."""
        space, query = self._core.definition.space, None
        if (number := _id(row)) is not None and (not earlier or self._answers(row)):
            query = self._core.history.find(number)
        params = {n: plain(row[n]) for n in space.parameters if not pd.isna(row.get(n))}
        for name in space.contexts:
            if _from_libensemble(row) and name not in reported and (earlier or query):
                if self._present is None or query is None:
                    raise ValueError(
                        f"libEnsemble has left the contextual variable {name!r} at 0: give the "
                        "generator context=, and in H0 fill in the values that it had"
                    )
                params.pop(name, None)
        evaluation = number, None if pd.isna(time := row.get("xopt_runtime")) else time
        if query is not None:
            return query.id, query.feedback, query.params | params, *evaluation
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
        """Each limit's mean over the shots of one evaluation, or its value and gradient."""
        readings = {}
        for name, limit in self._core.definition.measured.items():
            if name not in rows[0] and plain(rows[0].get("xopt_error")) is not True:
                raise ValueError(f"the evaluator must return the constraint {name!r}")
            if limit.with_gradient:
                raise ValueError(f"a gest-api output is one number, so {name!r} has no gradient")
            shots = np.hstack([np.ravel(row.get(name, np.nan)) for row in rows]).astype(float)
            if np.isfinite(shots).any():
                readings[name] = shots[np.isfinite(shots)].mean()
        return readings

    def _record(
        self, number: int | None, name: str, params: Params, parts: Any, readings: Row
    ) -> None:
        study = self.study
        query = None if number is None else self._core.history.find(number)
        if query is not None and query.status == "pending" and query.params != params:
            study.retract(query)  # the machine went elsewhere, or the context moved on
            query = None
        query = query or self._core.enter([params], name)
        if parts is None:
            study.fail(query, "the evaluation failed")
        else:
            study.tell(query, self._core.definition.schema(name).join(parts), readings=readings)


def _limit(name: str, constraint: Any) -> Limit:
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


def _from_libensemble(row: Row) -> bool:
    """Its rows are cut from a NumPy array, in which all that was never filled in is 0."""
    return all(isinstance(value, np.generic | np.ndarray) for value in row.values())


def _require_evaluated(row: Row, parts: list[Any] | None) -> None:
    """A history ends with points that were never simulated, whose outputs are 0."""
    blank = parts and not any(np.any(np.array(part, float)) for part in parts)
    if blank and _from_libensemble(row) and "sim_ended" not in row:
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
