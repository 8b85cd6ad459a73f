"""kpm in Xopt's registry of generators. Importing this module enters it there as "kpm"."""

from __future__ import annotations

from typing import Any, ClassVar

import pandas as pd
import yaml
from pydantic import Field, PrivateAttr, field_validator

from kpm._extras import require
from kpm.integrations import gest
from kpm.study import Limit, Match, Outputs, Study, Value

xopt = require("xopt", "xopt")

__all__ = ["KPMGenerator"]


class KPMGenerator(xopt.Generator):  # type: ignore[name-defined]
    """A generator whose options are plain data, so that it can be written to YAML and read again.

    Its study is made anew from Xopt's table. `gest.Generator` takes every option of `Study`.

    Examples:
        >>> from gest_api.vocs import VOCS
        >>> from kpm.integrations.xopt import KPMGenerator
        >>> vocs = VOCS(variables={"x": [0, 1]}, objectives={"f": "MINIMIZE"})
        >>> list(KPMGenerator(vocs=vocs).generate(1)[0])
        ['x']
    """

    name: ClassVar[str] = "kpm"
    supports_batch_generation: bool = True
    supports_single_objective: bool = True
    supports_constraints: bool = True
    supports_discrete_variables: bool = True

    goal: str = Field("cumulative", description="cumulative, best or local")
    seed: int | None = Field(None, description="the same seed and data give the same points")
    start: dict[str, float] | None = Field(None, description="where the machine stands")
    max_step: dict[str, float] | None = Field(None, description="the largest change of a variable")
    safe: list[str] | None = Field(None, description="constraints that no point is to exceed")
    targets: dict[str, float] | None = Field(
        None, description="if the objective is the distance of observables from targets: those"
    )
    norm: float = Field(2, description="the norm of that distance")

    _inner: gest.Generator | None = PrivateAttr(None)
    _made_of: Any = PrivateAttr(None)
    _rows: pd.DataFrame = PrivateAttr(default_factory=pd.DataFrame)

    @field_validator("start", "max_step", "safe", "targets", mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        """Badger's editor hands a list or a dict over as the text that was typed."""
        try:
            return yaml.safe_load(given) if isinstance(given, str) else given
        except yaml.YAMLError as error:
            raise ValueError(
                f"{given!r} is no list such as [a], or dict such as {{a: 1}}"
            ) from error

    @property
    def study(self) -> Study:
        """The study of the table so far, for `best()` and `predict()`."""
        return self._current().study

    def generate(self, n_candidates: int) -> list[dict[str, Any]]:
        """That many points. Those asked earlier and not yet in the table count as under way."""
        points = self._current().suggest(n_candidates)
        return [{name: x for name, x in point.items() if name != "_id"} for point in points]

    def _current(self) -> gest.Generator:
        """With the table's new rows. It starts again if an option or an old row has changed."""
        data = pd.DataFrame() if self.data is None else self.data
        made_of, known = self.model_dump(), len(self._rows)
        kept = data.iloc[:known].reindex(columns=self._rows.columns).equals(self._rows) or not known
        if self._inner is None or made_of != self._made_of or not kept:
            self._inner, self._made_of, known = self._generator(), made_of, 0
        if rows := data.iloc[known:].drop(columns="_id", errors="ignore").to_dict("records"):
            pending = self._inner.study.pending
            for row in rows:
                own = [q for q in pending if all(row.get(n) == x for n, x in q.params.items())]
                if query := next(iter(own or pending), None):  # or else it was read back otherwise
                    pending.remove(query)
                    row["_id"] = query.id
            self._inner.ingest(rows)
        self._rows = data.copy()
        return self._inner

    def _generator(self) -> gest.Generator:
        if unknown := set(self.safe or ()) - set(self.vocs.constraints):
            raise ValueError(f"safe names {sorted(unknown)}, which are no constraints of the VOCS")
        limits = [gest.limit_of(name, self.vocs.constraints[name]) for name in self.safe or ()]
        return gest.Generator(
            self.vocs,
            Outputs(list(self.targets)) if self.targets else Value(),
            objective=Match(self.targets, self.norm) if self.targets else None,
            constraints=[Limit(each.name, each.low, each.high, safe=True) for each in limits],
            goal=self.goal, seed=self.seed, start=self.start, max_step=self.max_step,
        )  # fmt: skip


xopt.generators.generators[KPMGenerator.name] = KPMGenerator
