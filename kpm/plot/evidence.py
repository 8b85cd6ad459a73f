"""The middle of the report: what was read and voted, as HTML. A part that is empty is ""."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from html import escape

import numpy as np
from matplotlib.axes import Axes

from kpm.plot.answer import percent
from kpm.plot.style import BLUE, Z, label
from kpm.plot.view import View
from kpm.study import Observation, inspection
from kpm.study.internal import Array, summary

SHOWN, LISTED = 10, 100
"""A list shows so many rows at once, and holds so many, so that the page stays short."""

PIXELS = 200
"""An image is averaged down to about this many pixels a side."""


def ranking(view: View) -> str:
    """The leading settings of a finite space."""
    if view.ranking is None:
        return ""
    found, names = view.ranking[:LISTED], view.ranked[:LISTED]
    columns = {"option": [f"{place}. {name}" for place, name in enumerate(names, 1)]}
    if view.has_units:
        spread = zip(found["mean"], Z * found["std"], strict=True)
        texts = [summary.rounded(m, s) + f" ± {summary.rounded(s, s)}" * bool(s) for m, s in spread]
        columns["against the first" if view.relative else "expected"] = texts
        texts[0] = "–" if view.relative else texts[0]
        about = "Each ± holds the true value with a chance of 95%."
    else:
        settings = found.index.to_frame().to_dict("records")
        x = view.space.encode([setting | view.context for setting in settings])
        wins = inspection.wins(view.core, x, x[:1].repeat(len(x), 0))
        won = _contests(view)
        columns["won"] = [f"{sum(won[n]):.6g} of {len(won[n])}" if won[n] else "–" for n in names]
        columns["would beat the first"] = ["–", *map(percent, wins[1:])]
        about = "Wins are counted pair by pair, and a tie is half a win."
    if "rank_low" in found:
        ranges = np.sort(found[["rank_low", "rank_high"]].to_numpy())
        columns["likely place"] = [f"{a:g}" + f"–{b:g}" * bool(a != b) for a, b in ranges]
    if "p_top" in found:
        columns["chance to be among the best"] = [*map(percent, found["p_top"])]
    else:
        columns["chance to be best"] = [*map(percent, found["p_best"])]
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    parts = (summary.table([*columns], part) for part in (rows[:SHOWN], rows[SHOWN:]))
    return f'<p>{about}</p><div id="ranking">{_folded(parts, len(rows), len(view.ranking))}</div>'


def _contests(view: View) -> dict[str, list[float]]:
    """By the name of each setting, its share of the win in each pair that it was judged in."""
    won = defaultdict(list)
    for record in (record for record in view.records if record.status == "done"):
        kind = view.definition.kinds[record.feedback]
        names = [summary.called(view.space, point) for point in record.points]
        pairs = list(zip(*np.triu_indices(kind.points, 1), strict=True))
        for leads in (each for each in kind.readings(record.result) if len(each) == len(pairs)):
            for (a, b), lead in zip(pairs, leads, strict=True):
                if lead or not leads.any():  # beside a verdict, 0 is a pair left undecided
                    won[names[a]].append((1 + lead) / 2)
                    won[names[b]].append((1 - lead) / 2)
    return won


def limits(view: View) -> str:
    """For each measured limit, what it read and the queries that exceeded it."""
    html = ""
    for row in summary.limit_rows(view.core, None):
        ids, most = row.exceeded, summary.MOST
        listed = ", ".join(map(str, ids[-most:])) + f" and {len(ids) - most:,} earlier" * (
            len(ids) > most
        )
        when = f"exceeded in {'query' if len(ids) == 1 else 'queries'} {listed}"
        text = (
            f" must be {row.ends}. Readings: {row.read}. It was {when if ids else 'not exceeded'}."
        )
        html += f"<p><b>{escape(row.name)}</b>{escape(text)}</p>"
    return html


def voters(view: View) -> str:
    """Who voted how much, the least careful first."""
    panel = sorted(view.core.voters(), key=lambda voter: voter.reliability)
    rows = [
        [v.name, f"{v.answers:,}", f"{v.reliability:.0%}" + f" ({v.habit})" * bool(v.habit)]
        for v in panel[: max(LISTED, sum(bool(voter.habit) for voter in panel))]
    ]
    header = ["voter", "answers", "given with care"]
    parts = (summary.table(header, part) for part in (rows[:SHOWN], rows[SHOWN:]))
    about = "<p>Answers that seem to be given without care count for little.</p>"
    return about + _folded(parts, len(rows), len(panel)) if rows else ""


def queries(view: View) -> str:
    """The latest queries, newest first."""
    items = [_query(view, record) for record in view.records[: -LISTED - 1 : -1]]
    parts = (f'<ul class="queries">{"".join(part)}</ul>' for part in (items[:SHOWN], items[SHOWN:]))
    return _folded(parts, len(items), len(view.records)) if items else ""


def _query(view: View, record: Observation) -> str:
    told = f"<b>{escape(summary.outcome(view.definition, record))}</b>"
    for text, exceeded in summary.limit_readings(view.definition, record):
        told += f"; <mark>{escape(text)}</mark>" if exceeded else f"; {escape(text)}"
    kind = view.definition.kinds[record.feedback]
    voted = record.status == "done" and len(kind.fields) == 1
    chosen = summary.preferred(kind, record.result) if voted else []
    rest = (point for i, point in enumerate(record.points) if i not in chosen)
    where = " · ".join(summary.called(view.space, point) for point in rest)
    where = f"over {where}" if chosen and where else where
    context = summary.brief({name: record.params[name] for name in view.space.contexts})
    where += f" (for {context})" * bool(context)
    return f"<li><span>{record.id}</span><div>{told}<small>{escape(where)}</small></div></li>"


def _folded(parts: Iterable[str], listed: int, total: int) -> str:
    """The first of two parts of a list, with the second behind a click."""
    first, rest = parts
    if listed <= SHOWN:
        return first
    more = f"{listed - SHOWN:,} more" + f", of {total:,} in all" * (total > listed)
    return f"{first}<details><summary>{more}</summary>{rest}</details>"


def images(view: View) -> list[tuple[Observation, int]]:
    """The latest result and the index of each field that is read on a line or a grid."""
    latest = {record.feedback: record for record in view.records if record.status == "done"}
    return [
        (record, index)
        for name, record in latest.items()
        for kind in [view.definition.kinds[name]]
        for index, field in enumerate(kind.fields)
        if summary.grid_axes(kind, field, view.space)
    ]


def draw_image(view: View, ax: Axes, record: Observation, index: int) -> Axes:
    kind = view.definition.kinds[record.feedback]
    field, told = kind.fields[index], np.array(kind.split(record.result)[index], dtype=float)
    *rows, (across, x) = summary.grid_axes(kind, field, view.space)
    ax.set_xlabel(f"offset in {label(across)}")
    if not rows:
        ax.plot(np.sort(x), told[x.argsort()], ".-", color=BLUE, gid="image")
        ax.set_ylabel(label(field.name))
        return ax
    (down, y), pixels = rows[0], told.reshape(-1, len(x))
    pixels = _coarse(_coarse(pixels).T).T
    mesh = ax.pcolormesh(_coarse(x), _coarse(y), pixels, rasterized=True, gid="image")
    ax.set_ylabel(f"offset in {label(down)}")
    ax.figure.colorbar(mesh, ax=ax)
    return ax


def _coarse(values: Array) -> Array:
    starts = np.arange(0, len(values), -(-len(values) // PIXELS))
    return (np.add.reduceat(values, starts).T / np.diff(starts, append=len(values))).T
