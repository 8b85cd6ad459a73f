"""The settings file of `kpm new`. Pydantic checks names and types, and `Study` the values."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

import kpm
from kpm._checks import known_names, short
from kpm.app.items import read_items
from kpm.study.internal import BUILT_IN, cells


class Table(BaseModel):
    """A table of TOML. What is left out, or None here, keeps the default of kpm's own class."""

    model_config = ConfigDict(extra="forbid", strict=True)

    def given(self, *but: str) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True, exclude=set(but))

    def call(self, function: Any, *but: str) -> Any:
        try:
            return function(**self.given(*but))
        except TypeError as error:
            raise ValueError(f"{short(self.given())}: {str(error).partition('() ')[2]}") from None


class Parameter(Table):
    low: float | None = None
    high: float | None = None
    log: bool | None = None
    step: float | None = None
    periodic: bool | None = None
    integer: bool = False
    options: list[Any] | None = None
    items: str | None = None
    index: str | None = None
    features: list[str] | None = None
    pictures: str | None = None

    def build(self, name: str, folder: Path) -> Any:
        try:
            if self.items is not None:
                return self.call(lambda **given: read_items(folder, **{"index": name, **given}))
            if self.options is not None:
                return self.call(kpm.Choice)
            return self.call(kpm.Integer if self.integer else kpm.Real, "integer")
        except ValueError as error:
            raise ValueError(f"parameter {name!r}: {error}") from None


class Named(Table):
    kind: str

    def build(self, what: str, names: list[str]) -> Any:
        classes = {name.lower(): name for name in names}
        known_names(what, [cells.fold(self.kind)], classes)
        return self.call(getattr(kpm, classes[cells.fold(self.kind)]), "kind")


class Feedback(Named):
    name: str | None = None
    cost: float | None = None
    invasive: bool | None = None
    noise: Any = None
    wrt: list[str] | None = None
    with_value: bool | None = None
    with_gradient: bool | None = None
    likelihood: str | None = None
    reward: str | None = None
    allow_self: bool | None = None
    offsets: list[Any] | None = None
    bins: int | None = None
    calibration: float | None = None
    k: int | None = None
    names: list[str] | None = None


class Policy(Named):
    kind: str = "ids"
    gap: str | None = None
    information: str | None = None
    deterministic: bool | None = None
    root_beta: float | None = None
    delta: float | None = None
    cap: float | None = None
    norm: float | None = None
    plausible: str | None = None


class Objective(Table):
    offsets: list[Any] | None = None
    weights: list[float] | None = None
    targets: dict[str, float] | None = None
    norm: float | None = None
    output: str | None = None

    def build(self) -> Any:
        if self.output is not None:
            return self.call(lambda output: output)
        return self.call(kpm.Stencil if self.targets is None else kpm.Match)


class Linear(Table):
    coefficients: dict[str, float]
    lower: float | None = None
    upper: float | None = None


class Limit(Table):
    name: str
    low: float | None = None
    high: float | None = None
    noise: Any = None
    with_gradient: bool | None = None
    safe: bool | None = None


def _bounds(given: Any) -> Any:
    if not isinstance(given, list):
        return given
    if len(given) != 2 or any(isinstance(each, str) for each in given):
        raise ValueError("write [low, high], or for a choice { options = [...] }")
    return {"low": given[0], "high": given[1]}


def _kinds(given: Any) -> Any:
    listed = given if isinstance(given, list) else [given]
    return [{"kind": each} if isinstance(each, str) else each for each in listed]


Parameters = dict[str, Annotated[Parameter, BeforeValidator(_bounds)]]


class Settings(Table):
    params: Parameters
    contexts: Parameters = {}
    clock: str | None = None
    feedback: Annotated[list[Feedback], BeforeValidator(_kinds)]
    objective: Objective | None = None
    policy: Policy | None = None
    constraints: list[Linear] = []
    limits: list[Limit] = []
    maximize: bool | None = None
    goal: str | None = None
    downtime: float | None = None
    fit: bool | None = None
    seed: int | None = None
    max_step: dict[str, float] | None = None
    start: dict[str, Any] | None = None
    prior: str | None = None


def parameter(name: str, given: dict[str, Any]) -> Any:
    """One parameter, from its table. Paths start at the working folder."""
    return Parameter.model_validate(given).build(name, Path())


def create(file: Path, given: dict[str, Any], folder: Path, start: dict[str, str]) -> None:
    """Store the study that these settings describe.

    Paths in them start at `folder`. `start` is text, and overrides those values of their own.
    """
    try:
        settings = Settings.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        place, message = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error,")
        if first["type"] == "extra_forbidden":
            raise ValueError(f"unknown setting {place}: check its name, and its table") from None
        raise ValueError(f"setting {place}: {message} (got {short(first['input'])})") from None
    space = {name: each.build(name, folder) for name, each in settings.params.items()}
    for name, each in settings.contexts.items():
        if name in space:
            raise ValueError(f"{name!r} is both a parameter and a context")
        space[name] = kpm.Context(each.build(name, folder))
    known_names("parameter of the start", start, settings.params)
    typed = {name: cells.reader(name, space[name])(text) for name, text in start.items()}
    if settings.clock is not None:
        if settings.clock in space:
            raise ValueError(f"{settings.clock!r} is the clock, so it takes no bounds: remove them")
        space[settings.clock] = kpm.Clock()
    built: dict[str, Any] = {
        "feedback": [each.build("feedback", list(BUILT_IN)) for each in settings.feedback],
        "objective": settings.objective and settings.objective.build(),
        "policy": settings.policy and settings.policy.build("policy", ["IDS", "UCB"]),
        "constraints": [each.call(kpm.Linear) for each in settings.constraints],
        "start": (settings.start or {}) | typed if typed else settings.start,
        "prior": None if settings.prior is None else folder / Path(settings.prior).expanduser(),
    }
    built["constraints"] += [each.call(kpm.Limit) for each in settings.limits]
    kpm.Study(
        space,
        **settings.given("params", "contexts", "clock", "limits", *built),
        **built,
        storage=file,
    )
