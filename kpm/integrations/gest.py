"""A study as a gest-api generator, which Xopt and libEnsemble can drive."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from kpm._extras import require
from kpm.study import Choice, Context, Feedback, Integer, Items, Real, Study, Value
from kpm.study.checks import plain, short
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

    Args:
        vocs: The variables, the objective and any constants.
        feedback: One kind or a list, `Value()` by default.
        context: Gives the contextual variables' present values. By default the last ingested are
            used, and before that the middle of their domains.
        **options: As for `Study`, such as `goal`, `seed`, `max_step` and `storage`.

    Attributes:
        study: The study behind it, for `best()`, `predict()` and `retract()`.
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
        self.vocs, self._present = vocs, context
        ((self._objective, sense),) = vocs.objectives.items()
        self._constants = {name: constant.value for name, constant in vocs.constants.items()}
        space = {}
        for name, variable in vocs.variables.items():
            if isinstance(variable, specs.DiscreteVariable) and len(variable.values) == 1:
                (self._constants[name],) = variable.values
            elif name != "feedback":  # libEnsemble only passes on keys that are declared
                space[name] = _parameter(name, variable)
        maximize = isinstance(sense, specs.MaximizeObjective)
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
        if vocs.constraints:
            raise ValueError(
                f"kpm cannot learn the constraints {vocs.constraint_names} from outputs: give "
                "constraints= on the variables, or return NaN where they are broken"
            )

    def suggest(self, num_points: int | None = None) -> list[Row]:
        """That many points, or one. Contextual variables are left for the evaluator to report."""
        space, kinds = self._core.definition.space, self._core.definition.kinds
        queries = self.study.ask(1 if num_points is None else num_points, context=self._context())
        return [
            {name: query.params[name] for name in space.chosen}
            | self._constants
            | {"_id": query.id}
            | ({"feedback": query.feedback} if len(kinds) > 1 else {})
            for query in queries
        ]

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
        """
        with self._core.history.transaction():
            for (number, name, params), rows in groupby(results, self._identify):
                for result in self._results(self._core.definition.schema(name), list(rows)):
                    self._record(number, name, params, result)
                    number = None  # further shots at one setting are results of their own

    def add_data(self, data: pd.DataFrame) -> None:
        """Ingest the table of an earlier run, as `Xopt(data=...)` does. Its ids are ignored."""
        rows: Any = data.drop(columns="_id", errors="ignore").to_dict("records")
        self.ingest(rows)

    def _identify(self, row: Row) -> tuple[int | None, str, Params]:
        """The query that a row answers, its kind of feedback, and where it was really measured."""
        names = self._core.definition.space.parameters
        params = {name: plain(row[name]) for name in names if not pd.isna(row.get(name))}
        if not pd.isna(number := plain(row.get("_id"))):
            whole = isinstance(number, float) and number.is_integer()  # as in a column with blanks
            query = self._core.history.find(int(number) if whole else number)
            return query.id, query.feedback, query.params | params
        if pd.isna(name := row.get("feedback")):  # made elsewhere: the first kind that it fits
            kinds = list(self._core.definition.kinds.values())
            fits = (k for k in kinds if k.fields and all(self._has(f, row) for f in k.fields))
            name = next(fits, kinds[0]).name
        return None, str(name), params

    def _has(self, field: Field, row: Row) -> bool:
        keys = [self._key(field), *(field.columns or ())]
        return any(np.any(pd.notna(row.get(key))) for key in keys)

    def _key(self, field: Field) -> str:
        return self._objective if field.name == "value" else field.name

    def _results(self, kind: ResultSchema, rows: list[Row]) -> Iterator[list[Any] | None]:
        """The parts of each result in consecutive rows for one setting, or None for a failure.

        Xopt spreads list outputs over rows. They are an array's entries if a field needs one more
        axis than a row has, and otherwise repeated shots.
        """
        if plain(rows[0].get("xopt_error")) is True:
            yield None
            return
        columns = [np.array([self._part(f, row) for row in rows], float) for f in kind.fields]
        spread = [c.ndim == len(f.shape) for f, c in zip(kind.fields, columns, strict=True)]
        size = kind.fields[spread.index(True)].shape[0] if any(spread) else 1
        for start in range(0, len(rows), size):
            parts = [
                column[start : start + size] if entries else column[start]
                for column, entries in zip(columns, spread, strict=True)
            ]
            failed = parts and not any(np.isfinite(part).any() for part in parts)
            yield None if failed else [np.ma.masked_invalid(part).tolist() for part in parts]

    def _part(self, field: Field, row: Row) -> Any:
        if (key := self._key(field)) in row:
            return row[key]
        columns = field.columns if field.shape else None
        if columns and all(column in row for column in columns):
            return [row[column] for column in columns]
        wanted = f"{key!r} or {columns}" if columns else repr(key)
        raise ValueError(f"the evaluator must return {wanted}; this row has {short(list(row))}")

    def _record(self, number: int | None, name: str, params: Params, parts: Any) -> None:
        study = self.study
        query = None if number is None else self._core.history.find(number)
        if query is not None and query.status == "pending" and query.params != params:
            study.retract(query)  # the machine went elsewhere, or the context moved on
            query = None
        query = query or self._core.enter([params], name)
        if parts is None:
            study.fail(query, "the evaluation failed")
        else:
            study.tell(query, self._core.definition.schema(name).join(parts))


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
