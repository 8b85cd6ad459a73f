"""`kpm new` and `kpm add-param`, whose options are another spelling of the settings file."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from kpm.app.cli.commands import status
from kpm.app.cli.terminal import File, Json, pairs, pairs_option
from kpm.study import Context, Study
from kpm.study.internal import cells

SPECS = "LOW:HIGH, with :log, :int, :periodic or :STEP if wanted; A,B,C; or @TABLE of items"

FLAGS = {"log": "log", "int": "integer", "periodic": "periodic"}

LIMITS = "LOW:HIGH with one end blank if wanted, and then any of :safe and :gradient"

EXACT = 1e15
"""A float holds every digit of the whole numbers below this."""


def new(
    file: File,
    feedback: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND",
            help="value, gradient, hessian, duel, pick, rank, screen, outputs or silent, with "
            "any options as in pick:k=4 or gradient:with_value=true,noise=0.1. Repeat for each.",
        ),
    ] = None,
    param: Annotated[list[str] | None, pairs_option("--param", f"{SPECS}.", "NAME=SPEC")] = None,
    context: Annotated[
        list[str] | None, pairs_option("--context", "Observed, not chosen.", "NAME=SPEC")
    ] = None,
    clock: Annotated[
        str | None, typer.Option(metavar="NAME", help="A time along which the optimum drifts.")
    ] = None,
    maximize: Annotated[
        bool | None, typer.Option("--maximize/--minimize", help="Maximise is the default.")
    ] = None,
    goal: Annotated[
        str | None,
        typer.Option(metavar="cumulative|best|local|ranking|top:K", help="See kpm.Study."),
    ] = None,
    start: Annotated[list[str] | None, pairs_option("--start", "The setting to try first.")] = None,
    limit: Annotated[
        list[str] | None, pairs_option("--limit", f"A measured limit: {LIMITS}.", "NAME=SPEC")
    ] = None,
    prior: Annotated[
        Path | None, typer.Option(metavar="FILE", help="An earlier study, for a head start.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="For repeatable queries.")] = None,
    config: Annotated[
        Path | None, typer.Option(help="A TOML file of settings. Options override it.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Make a study."""
    from kpm.app.settings import create

    if file.is_dir() or (file.exists() and file.stat().st_size):  # a crash may leave an empty one
        raise ValueError(f"{file} exists already: go on with it, or choose another name")
    settings: dict[str, Any] = {}
    if config is not None:
        try:
            settings = tomllib.loads(config.read_text("utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{config} is not TOML in UTF-8: {error}") from None
    given = {"maximize": maximize, "goal": goal, "seed": seed, "clock": clock}
    settings |= {name: value for name, value in given.items() if value is not None}
    if prior is not None:
        settings["prior"] = str(prior.expanduser().absolute())
    if (limits := pairs(limit)) and isinstance(old := settings.get("limits", []), list):
        kept = [e for e in old if not isinstance(e, dict) or str(e.get("name")) not in limits]
        settings["limits"] = kept + [_limit(name, spec) for name, spec in limits.items()]
    if feedback:
        settings["feedback"] = [_feedback(text) for text in feedback]
    for key, specs in (("params", param), ("contexts", context)):
        if specs and isinstance(table := settings.setdefault(key, {}), dict):
            table |= {name: _parameter(name, spec) for name, spec in pairs(specs).items()}
    for key, option in (("params", "--param NAME=LOW:HIGH"), ("feedback", "--feedback KIND")):
        if key not in settings:
            raise ValueError(f"give {option}, or {key} in a --config file")
    create(file, settings, Path() if config is None else config.parent, pairs(start))
    status(file, as_json)


def add_parameter(
    file: File,
    param: Annotated[str, typer.Argument(metavar="NAME=SPEC", help=f"{SPECS}.")],
    was: Annotated[str, typer.Option(metavar="VALUE", help="Its value in every query so far.")],
    context: Annotated[bool, typer.Option("--context", help="Observed, not chosen.")] = False,
    as_json: Json = False,
) -> None:
    """Start to vary something that was held constant.

    Every result still counts.
    """
    from kpm.app.settings import parameter

    ((name, spec),) = pairs([param]).items()
    built = parameter(name, _parameter(name, spec))
    value = cells.reader(name, built)(was)
    Study.load(file).add_parameter(name, Context(built) if context else built, value)
    status(file, as_json)


def _feedback(text: str) -> dict[str, Any]:
    kind, _, options = text.partition(":")
    try:
        return {**tomllib.loads(f"_ = {{{options}}}")["_"], "kind": kind}
    except (ValueError, RecursionError):
        raise ValueError(
            f"cannot read --feedback {text}: its options are TOML, with text in quotes, "
            'as in \'gradient:wrt=["x"],name="slope",cost=2\''
        ) from None


def _limit(name: str, spec: str) -> dict[str, Any]:
    parts = [part.strip() for part in spec.split(":")]
    ends = {key: cells.as_number(x) for key, x in zip(("low", "high"), parts, strict=False) if x}
    numbers, flags = all(isinstance(end, float) for end in ends.values()), set(parts[2:])
    if len(parts) < 2 or not numbers or flags - {"safe", "gradient"}:
        raise ValueError(f"cannot read --limit {name}={spec}: write {LIMITS}")
    return {"name": name, **ends, "safe": "safe" in flags, "with_gradient": "gradient" in flags}


def _parameter(name: str, spec: str) -> dict[str, Any]:
    if spec.startswith("@"):
        return {"items": str(Path(spec[1:]).expanduser().absolute())}
    if "," in spec and ":" not in spec:
        options = [option.strip() for option in spec.split(",")]
        return {"options": [_option(option) for option in options if option]}
    parts = [cells.as_number(part.strip()) for part in spec.split(":")]
    settings = dict(zip(("low", "high"), parts, strict=False))
    for part in parts[2:]:
        settings[FLAGS.get(part, "step")] = part in FLAGS or part
    if len(settings) != max(len(parts), 2) or any(isinstance(v, str) for v in settings.values()):
        raise ValueError(f"cannot read {name}={spec}: write {SPECS}")
    return settings


def _option(text: str) -> Any:
    """A number only if it prints as it was typed: 007 and 1.10 are names."""
    if isinstance(value := cells.as_number(text), float) and abs(value) < EXACT:
        return next((each for each in (int(value), value) if str(each) == text), text)
    return text
