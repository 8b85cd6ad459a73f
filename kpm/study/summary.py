"""A study in one line of text, or in a few HTML tables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape
from itertools import accumulate
from typing import Any, NamedTuple

from kpm.feedback.limit import Limit, is_past, values_read
from kpm.feedback.offsets import offset_columns
from kpm.feedback.records import Best, Observation
from kpm.space.clock import Time
from kpm.space.parameters import Choice, Items, Parameter, Real
from kpm.space.space import Params
from kpm.study.core import Core
from kpm.study.definition.definition import GOALS, Definition

MOST = 30
"""The most parameters, or careful voters, listed in a table."""

RANKED, LEADERBOARD = 10, 100
"""The most settings in a ranking, and if that is the goal. Each is compared with the first."""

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
    over = ", ".join(names) if len(names) <= 6 else f"{len(names):,} parameters"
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
    columns = {"recommended": best and best.params, "best tried": best and best.tried}
    settings = {title: params for title, params in columns.items() if params}
    rows = [
        [name + " (context)" * (name in space.contexts), _extent(parameter)]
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


def ranking(core: Core, context: Params) -> str:
    """HTML: the best settings of a finite space, each against the first; or "" for another."""
    if not core.rankable:
        return ""
    found, rows = core.ranking(context), []
    listed = RANKED if core.definition.goal in GOALS else LEADERBOARD
    settings = found.index[:listed].to_frame(index=False).to_dict("records")
    for setting, row in zip(settings, found.itertuples(), strict=False):
        beats = core.compare(setting | context, settings[0] | context).probability
        name = brief(setting if len(setting) > 1 else next(iter(setting.values())))
        figures = f"{row.mean:.3g} ± {row.std:.2g}", f"{row.rank_low} to {row.rank_high}"
        chances = [row.p_best, *([row.p_top] if "p_top" in found else []), beats]
        rows.append([name, *figures, *(f"{chance:.0%}" for chance in chances)])
    rows[0][-1] = brief(None)
    rows += [[f"and {len(found) - listed:,} more"]] * (len(found) > listed)
    header = ["setting", "objective", "rank (90%)", "is the best"]
    header += ["is among the top"] * ("p_top" in found)
    return table([*header, "is better than the first"], rows)


def contest(core: Core, best: Best) -> str:
    """HTML: how sure it is that the recommendation beats the best setting tried, if they differ."""
    if best.tried is None or best.tried == best.params:
        return ""
    found = core.compare(best.params, best.tried)
    return (
        f"<p>The recommendation differs from the best setting tried by {found.mean:.2g} ± "
        f"{found.std:.2g}, and is the better with probability {found.probability:.0%}.</p>"
    )


def panel(core: Core) -> str:
    """HTML: the voters, the least reliable first; or "" if there are none."""
    voters = sorted(core.voters(), key=lambda voter: voter.reliability)
    listed = max(MOST, sum(bool(voter.habit) for voter in voters))
    rows = [[v.name, f"{v.answers:,}", f"{v.reliability:.0%}", v.habit] for v in voters[:listed]]
    rows += [[f"and {len(voters) - listed:,} more"]] * (len(voters) > listed)
    return table(["voter", "answers", "given with care", "habit"], rows) if rows else ""


def limit_values(limit: Limit, records: Iterable[Observation]) -> list[tuple[int, float, bool]]:
    """Each of its readings: the query's id, the value, and whether that passed it."""
    read = ((record.id, x) for record in records for x in values_read(limit, record))
    return [(number, x, is_past(limit, x)) for number, x in read if x is not None]


class LimitRow(NamedTuple):
    """One limit, in words: its ends, the model's value at the recommendation, and its record."""

    name: str
    ends: str
    expected: str
    read: str
    passed: list[int]


def limit_rows(core: Core, best: Best | None) -> list[LimitRow]:
    rows, records = [], standing(core)
    for name, limit in core.definition.measured.items():
        read = limit_values(limit, records)
        values, expected = [x for _, x, _ in read], brief(None)
        ids = list(dict.fromkeys(i for i, _, passed in read if passed))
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


def limits(core: Core, best: Best | None) -> str:
    """HTML: each measured limit; or "" if there is none."""
    header = ["limit", "must be", "at the recommendation", "readings", "passed in query"]
    rows = []
    for *texts, ids in limit_rows(core, best):
        more = f" and {len(ids) - MOST:,} earlier" * (len(ids) > MOST)
        rows.append([*texts, ", ".join(map(str, ids[-MOST:])) + more or "none"])
    return table(header, rows) if rows else ""


def ends(limit: Limit) -> str:
    if limit.low is None or limit.high is None:
        return f"at most {limit.high:.9g}" if limit.low is None else f"at least {limit.low:.9g}"
    return f"{limit.low:.9g}" + f" to {limit.high:.9g}" * (limit.low != limit.high)


def limit_readings(definition: Definition, record: Observation) -> list[tuple[str, bool]]:
    """What each limit read in this query, and whether that passed it."""
    texts = []
    for name, limit in definition.measured.items():
        if values := values_read(limit, record):
            passed = any(is_past(limit, value) for value in values)
            text = f"{name} {', '.join(map(brief, values))}{' (past its limit)' * passed}"
            texts.append((text, passed))
    return texts


def mountings(core: Core) -> str:
    """HTML: the map of each screen whose calibration is learned; or "" if there is none."""
    learned = {
        name: offset_columns(kind.offsets, core.definition.space)
        for name, kind in core.definition.kinds.items()
        if kind.calibration and kind.offsets is not None
    }
    if not learned:
        return ""
    (maps, doubt), rows = core.calibration(), []
    for name, knobs in learned.items():
        for knob, row in zip(knobs, maps[name].round(3) + 0.0, strict=True):
            moves = (f"{entry:g} along {each}" for each, entry in zip(knobs, row, strict=True))
            rows.append([name, f"1 along {knob}", ", ".join(moves)])
    warning = doubt and f"<p>{escape(doubt)}</p>"
    return warning + table(["screen", "an offset of", "is really"], rows)


def latest(core: Core, count: int) -> str:
    """HTML: the last `count` queries, newest first."""
    rows, definition = [], core.definition
    for r in standing(core)[: -count - 1 : -1]:
        outcome = "; ".join([_outcome(r), *(text for text, _ in limit_readings(definition, r))])
        rows.append(
            [str(r.id), r.feedback, " vs ".join(map(brief, r.points)), outcome, brief(r.gap)]
        )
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
        return f"[{_some([brief(entry, digits) for entry in value[:7]])}]"
    if isinstance(value, float):  # a clock's seconds differ only in their last digits
        return f"{value:.0f}" if 10**digits <= abs(value) < WHOLE else f"{value:.{digits}g}"
    return "–" if value is None else str(value)


def _some(texts: list[str]) -> str:
    return ", ".join(texts if len(texts) <= 6 else [*texts[:4], "…"])


def _outcome(record: Observation) -> str:
    if record.status == "done":
        noise = "" if record.noise is None else f" ± {brief(record.noise)}"
        return brief(record.result) + noise + (f" ({record.voter})" if record.voter else "")
    return f"{record.status}: {record.note}" if record.note else record.status


def _extent(parameter: Parameter) -> str:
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
