"""A measured limit's readings, query by query, against its ends."""

from __future__ import annotations

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from kpm.plot.charts import VECTOR_MARKS, over_time
from kpm.plot.style import BARRED, BLUE, INK, RED, label, note
from kpm.plot.view import View
from kpm.study.internal import summary


def draw_limit(view: View, ax: Axes, name: str) -> Axes:
    limit = view.definition.measured[name]
    if not (read := summary.limit_values(limit, view.records)):
        return note(ax, "No readings yet")
    entries: dict[str, Artist] = {}
    for word, colour, marker, past in (("within", BLUE, "o", False), ("exceeded", RED, "^", True)):
        if marks := [(number, value) for number, value, beyond in read if beyond == past]:
            ids, values = zip(*marks, strict=True)
            entries[word] = ax.scatter(
                ids, values, s=22, color=colour, marker=marker, linewidths=0,
                zorder=3, gid=word, rasterized=len(read) > VECTOR_MARKS,
            )  # fmt: skip
    ends = [(end, side) for side, end in enumerate((limit.low, limit.high)) if end is not None]
    for end, _ in ends:
        ax.axhline(end, color=INK, lw=0.8, gid="end")
    ax.margins(y=0.1)
    edges = ax.set_ylim(ax.get_ylim())
    for end, side in ends:
        ax.axhspan(end, edges[side], color=BARRED, alpha=0.4, lw=0)
    entries["not allowed"] = Patch(color=BARRED, alpha=0.4)
    return over_time(ax, label(name), entries)
