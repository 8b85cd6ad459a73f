"""A study and its records in words, as a notebook, the report and the page show them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from kpm.feedback.fields import Field, Outcome
from kpm.feedback.limit import Limit, is_past, values_read
from kpm.feedback.offsets import offset_columns
from kpm.feedback.records import Best, Observation
from kpm.feedback.schema import SIDES, ResultSchema
from kpm.space.axis import Axis
from kpm.space.clock import Time
from kpm.space.parameters import Array, Choice, Items, Parameter, Real
from kpm.space.space import Params, Space
from kpm.study.core import Core
from kpm.study.definition.definition import Definition

MOST = 30
"""The most parameters, or careful voters, listed in a table."""

SPELLED = 12
"""The most entries of a setting or a result that are spelled out."""

WHOLE = 1e13
"""Numbers below this, such as the milliseconds since 1970, keep all their whole digits."""

QUICK = 500
"""The most readings to which a model is fitted just to show a study in a notebook."""


def standing(core: Core) -> list[Observation]:
    """The queries that were not retracted, by id."""
    with core.history.current() as history:
        return [record for record in history.records.values() if record.status != "retracted"]


def has_readings(core: Core, least: int = 1) -> bool:
    """Whether its results come to at least this many numbers or votes."""
    kinds = core.definition.kinds
    with core.history.current() as history:
        parts = (part for r in history.done for part in kinds[r.feedback].readings(r.result))
        return any(total >= least for total in accumulate(map(len, parts)))


def line(core: Core) -> str:
    """What it optimises and how far it has come. This fits no model."""
    definition, counts = core.definition, Counter(record.status for record in standing(core))
    names, done = list(definition.space.chosen), counts.pop("done", 0)
    over = ", ".join(names) if len(names) <= SPELLED else f"{len(names):,} parameters"
    state = [f"{done:,} result{'s' * (done != 1)}", *(f"{n:,} {s}" for s, n in counts.items())]
    verb = "maximise" if definition.maximize else "minimise"
    return f"{verb} over {over} from {', '.join(definition.kinds)}; {', '.join(state)}"


def standpoint(core: Core, context: Params | None) -> tuple[Params, Best | None]:
    """The context, by default that in which the latest query was asked, and any best there."""
    definition, records = core.definition, standing(core)
    if context is None:
        if not records:
            return {}, None
        with core.history.current() as history:
            made = history.corrections.get(records[-1].id)
            asked = made[0].before if made else records[-1]
        context = {name: asked.params[name] for name in definition.space.contexts}
    context = definition.context(context)
    return context, core.best(context) if has_readings(core) else None


def overview(core: Core, best: Best | None) -> str:
    """HTML: the recommendation beside the space, and how good it is."""
    space = core.definition.space
    columns = {"recommended": best and best.params, "best tried": best and tried(core, best)}
    settings = {title: params for title, params in columns.items() if params}
    rows = [
        [name + " (context)" * (name in space.contexts), extent(parameter)]
        + [brief(params[name]) for params in settings.values()]
        for name, parameter in list(space.parameters.items())[:MOST]
    ]
    if len(space.parameters) > MOST:
        rows.append([f"and {len(space.parameters) - MOST:,} more"])
    kinds = Counter(r.feedback for r in standing(core) if r.status == "done")
    facts = [f"Results: {', '.join(f'{n:,} {k}' for k, n in kinds.items())}."] * (len(kinds) > 1)
    facts += ["It had a head start from a prior."] * bool(
        core.definition.prior or core.definition.simulation
    )
    if best is not None:
        facts.append(
            "The feedback tells differences only, so the objective has no absolute value."
            if best.relative
            else f"The objective at the recommendation is {best.mean:.5g} ± {best.std:.2g}."
        )
        facts.append(f"The expected gap to the optimum is {best.regret:.2g}.")
    doubt = f"<p><strong>Note:</strong> {escape(best.note)}</p>" if best and best.note else ""
    heading = f"<p><strong>Study:</strong> {escape(line(core))}</p>"
    parameters = table(["parameter", "range", *settings], rows)
    return f"{heading}{parameters}<p>{escape(' '.join(facts))}</p>{doubt}"


def tried(core: Core, best: Best) -> Params | None:
    """The best setting tried, unless a reading there exceeded a limit, if only by noise."""
    return None if best.tried is None or exceeded_at(core, best.tried) else best.tried


def exceeded_at(core: Core, params: Params) -> list[int]:
    """The queries in which a reading at this setting exceeded a limit, in whatever context."""
    chosen = core.definition.space.chosen
    return [
        record.id
        for record, point in exceeding(core)
        if all(point[name] == params[name] for name in chosen)
    ]


def exceeding(core: Core) -> list[tuple[Observation, Params]]:
    """Each query and setting at which a reading exceeded a limit."""
    return [
        (record, point)
        for record in standing(core)
        for limit in core.definition.measured.values()
        for point, value in zip(record.points, values_read(limit, record), strict=False)
        if is_past(limit, value)
    ]


def limit_values(limit: Limit, records: Iterable[Observation]) -> list[tuple[int, float, bool]]:
    """Each of its readings: the query's id, the value, and whether that exceeded it."""
    read = ((record.id, x) for record in records for x in values_read(limit, record))
    return [(number, x, is_past(limit, x)) for number, x in read if x is not None]


class LimitRow(NamedTuple):
    """One limit, in words: its ends, the model's value at the recommendation, and its record."""

    name: str
    ends: str
    expected: str
    read: str
    exceeded: list[int]


def limit_rows(core: Core, best: Best | None) -> list[LimitRow]:
    rows, records = [], standing(core)
    for name, limit in core.definition.measured.items():
        read = limit_values(limit, records)
        values, expected = [x for _, x, _ in read], brief(None)
        ids = list(dict.fromkeys(i for i, _, beyond in read if beyond))
        if best and read:
            expected = "{:.4g} ± {:.2g}".format(*_limit_at(core, name, best.params))
        span = f"{len(read):,}, from {min(values):.4g} to {max(values):.4g}" if read else "none"
        rows.append(LimitRow(name, ends(limit), expected, span, ids))
    return rows


def _limit_at(core: Core, name: str, params: Params) -> tuple[float, float]:
    """The mean and standard deviation of a measured limit at a setting, in the user's units."""
    with core.fitted({}) as now:
        x = core.definition.space.encode([params])
        (mean,), (std,) = next(now.fit.members({})).data.outputs[name].moments(x)
        return float(mean), float(std)


def ends(limit: Limit) -> str:
    if limit.low is None or limit.high is None:
        return f"at most {limit.high:.9g}" if limit.low is None else f"at least {limit.low:.9g}"
    return f"{limit.low:.9g}" + f" to {limit.high:.9g}" * (limit.low != limit.high)


def limit_readings(definition: Definition, record: Observation) -> list[tuple[str, bool]]:
    """What each limit read in this query, and whether that exceeded it."""
    texts = []
    for name, limit in definition.measured.items():
        if values := values_read(limit, record):
            exceeded = any(is_past(limit, value) for value in values)
            text = f"{name} {', '.join(map(brief, values))}{' (limit exceeded)' * exceeded}"
            texts.append((text, exceeded))
    return texts


def mountings(core: Core) -> str:
    """HTML: the map of each screen whose calibration is learned; or "" if there is none.

    Each knob is counted in shares of its range, since knobs may have very different units.
    """
    space = core.definition.space
    if not any(kind.calibration for kind in core.definition.kinds.values()):
        return ""
    (maps, doubt), rows = core.calibration(), []
    for name, kind in core.definition.kinds.items():
        if not kind.calibration:
            continue
        knobs, offsets = on_knobs(kind, space)
        spans = np.array([space.axes[knob].span if knob in space.reals else 1 for knob in knobs])
        for i in np.flatnonzero(offsets.reshape(-1, len(knobs)).any(0)):
            move = maps[name][i] * (spans[i] / spans)
            gain, main = float(np.linalg.norm(move)), abs(move).argmax()
            tilt = round(np.degrees(np.arccos(abs(move[main]) / gain))) if gain else 0
            way = knobs[main] + ", reversed" * bool(move[main] < 0) + f", {tilt}° off" * (tilt > 0)
            rows.append([name, knobs[i], way, f"{gain:.3g} × as told"])
    warning = doubt and f"<p>{escape(doubt)}</p>"
    return warning + table(["screen", "its axis for", "really follows", "at a scale of"], rows)


def on_knobs(kind: ResultSchema, space: Space) -> tuple[list[str], Array]:
    """The parameters along which a screen's offsets are given, and those offsets."""
    assert kind.offsets is not None
    return offset_columns(kind.offsets, space), kind.offsets


def layout(kind: ResultSchema, field: Field) -> tuple[int, ...]:
    """The field's shape. A flat one that is read on a grid of offsets has that grid's."""
    offsets = getattr(kind.feedback, "offsets", None)
    if not isinstance(offsets, np.ndarray) or offsets.ndim != 2:
        return field.shape
    if getattr(field, "labels", None) or field.shape != offsets.shape[:-1]:
        return field.shape
    steps = offsets.astype(float)
    steps = (steps - steps[0]) / np.where(np.ptp(steps, axis=0) > 0, np.ptp(steps, axis=0), 1)
    if len(steps) < 4 or not steps[1].any():
        return field.shape
    along = steps[1] / np.linalg.norm(steps[1])
    in_line = np.isclose(steps, np.outer(steps @ along, along)).all(axis=1)
    width = int(in_line.argmin())  # the first row ends where the offsets leave its line
    if not width or len(steps) % width:
        return field.shape
    grid = steps.reshape(-1, width, steps.shape[1])
    return grid.shape[:2] if np.allclose(grid, grid[:, :1] + grid[:1]) else field.shape


def grid_axes(kind: ResultSchema, field: Field, space: Space) -> list[tuple[str, Array]]:
    """For each axis of a screen's line or grid, the knob that it follows most and its offsets."""
    if kind.offsets is None or field.shape != kind.offsets.shape[:-1] or len(field.shape) > 2:
        return []
    (knobs, offsets), shape, axes = on_knobs(kind, space), layout(kind, field), []
    spans = [space.axes[knob].span if knob in space.reals else 1 for knob in knobs]
    for axis, size in enumerate(shape):
        lines = np.moveaxis(offsets.reshape(*shape, -1), axis, 0).reshape(size, -1, len(knobs))
        line = lines[:, np.abs(lines / spans).sum((0, 2)).argmin()]  # the nearest to the setting
        extents = np.ptp(line, axis=0) / spans
        if len(shape) == 1 and np.count_nonzero(extents) > 1:  # scattered points
            return []
        axes.append((knobs[main := extents.argmax()], line[:, main]))
    return axes


def called(space: Space, params: Params) -> str:
    """A setting without its context. One that is just a word is called by that word."""
    first, *others = (params[name] for name in space.chosen)
    if isinstance(first, str) and not others:
        return first
    names = list(space.chosen)[: SPELLED + 1]
    return _some([f"{name} = {precisely(space.axes[name], params[name])}" for name in names])


def precisely(axis: Axis, value: Any) -> str:
    """A parameter's value. A real is given to a thousandth of its range or better."""
    if not isinstance(real := axis.parameter, Real):
        return str(value)
    if real.step or real.low == real.high:
        return f"{value:.15g}"
    return rounded(value, axis.span * (value if real.log else 1), 4)


def rounded(value: float, scale: float, digits: int = 2) -> str:
    """`value` to the place of the last of `scale`'s first few `digits`."""
    if not scale:
        return f"{value:.8g}"
    places = digits - 1 - math.floor(math.log10(max(abs(scale), 1e-12 * abs(value))))
    value = round(value, places) + 0.0
    return f"{value:.{places}f}" if 0 <= places <= 6 else f"{value:.15g}"


def preferred(kind: ResultSchema, vote: Any) -> list[int]:
    """The indices of the points that a vote puts first, in order. A tie has none."""
    if kind.order:
        return kind.order.leaders(vote)
    return [SIDES.index(vote)] if kind.points == 2 and vote in ("a", "b") else []


def outcome(definition: Definition, record: Observation) -> str:
    """What became of a query. A vote names its winner, and a large field gives its range."""
    if record.status != "done":
        return f"{record.status}: {record.note}" if record.note else record.status
    kind, texts = definition.kinds[record.feedback], []
    names = [called(definition.space, point) for point in record.points]
    for field, part in zip(kind.fields, kind.split(record.result), strict=True):
        if field is kind.order or (isinstance(field, Outcome) and kind.points == 2):
            first = " · then ".join(names[i] for i in preferred(kind, part))
            vote = first and f"Chosen: {first}"
            texts.append(vote or ("A tie" if part == "tie" else f"{part:.0%} for {names[0]}"))
        elif isinstance(field, Outcome):
            words = {"a": "positive", "b": "negative", "tie": "too small to tell"}
            texts.append(f"{field.name} {words.get(part, part)}")
        elif np.prod(field.shape) > SPELLED:
            numbers = np.array(part, dtype=float)
            low, high = np.fmin.reduce(numbers, None), np.fmax.reduce(numbers, None)
            texts.append(f"{field.name} from {low:.4g} to {high:.4g}")
        elif labels := getattr(field, "labels", None):
            texts.append(f"{field.name}: {brief(dict(zip(labels, part, strict=True)))}")
        else:
            texts.append(f"{field.name} {brief(part)}")
    noise = "" if record.noise is None else f" ± {brief(record.noise)}"
    return ("; ".join(texts) or "done") + noise + (f" ({record.voter})" if record.voter else "")


def latest(core: Core, count: int) -> str:
    """HTML: the last `count` queries, newest first."""
    rows, definition = [], core.definition
    for r in standing(core)[: -count - 1 : -1]:
        told = [outcome(definition, r), *(text for text, _ in limit_readings(definition, r))]
        setting = " vs ".join(map(brief, r.points))
        rows.append([str(r.id), r.feedback, setting, "; ".join(told), brief(r.gap)])
    return table(["id", "feedback", "setting", "result", "expected gap"], rows) if rows else ""


def notebook(core: Core) -> str:
    """HTML. The classes keep Jupyter's MathJax, in both its versions, off users' dollar signs."""
    if has_readings(core, QUICK + 1):
        body = overview(core, None) + "<p>For the recommendation, call best().</p>"
    else:
        body = overview(core, standpoint(core, None)[1])
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}{latest(core, 5)}</div>'


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def row(tag: str, cells: Sequence[str]) -> str:
        each = (f'<{tag} style="text-align:left">{escape(cell)}</{tag}>' for cell in cells)
        return f"<tr>{''.join(each)}</tr>"

    body = "".join(row("td", cells) for cells in rows)
    return f"<table><thead>{row('th', header)}</thead><tbody>{body}</tbody></table>"


def brief(value: Any, digits: int = 5) -> str:
    """A value, a setting or a result, short enough for a cell."""
    if isinstance(value, dict):
        return _some([f"{name} = {brief(entry, digits)}" for name, entry in value.items()])
    if isinstance(value, list):
        return f"[{_some([brief(entry, digits) for entry in value[: SPELLED + 1]])}]"
    if isinstance(value, float):  # a clock's seconds differ only in their last digits
        return f"{value:.0f}" if 10**digits <= abs(value) < WHOLE else f"{value:.{digits}g}"
    return "–" if value is None else str(value)


def _some(texts: list[str]) -> str:
    return ", ".join(texts if len(texts) <= SPELLED else [*texts[:SPELLED], "…"])


def extent(parameter: Parameter) -> str:
    if isinstance(parameter, Time):
        return "a clock"
    if isinstance(parameter, Real):
        step = f" in steps of {parameter.step:g}" if parameter.step else ""
        if parameter.low == parameter.high:
            return f"held at {parameter.low:g}"
        step += ", periodic" * parameter.periodic
        return f"{parameter.low:g} to {parameter.high:g}{step}{', log scale' * parameter.log}"
    assert isinstance(parameter, Choice)
    if isinstance(parameter, Items):
        return f"{len(parameter.options):,} items"
    return _some([brief(option) for option in parameter.options])
