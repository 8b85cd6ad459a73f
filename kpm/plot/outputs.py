"""An output's readings, query by query, against its target."""

from __future__ import annotations

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from kpm.plot.charts import VECTOR_MARKS, over_time
from kpm.plot.style import BLUE, INK, label, note
from kpm.plot.view import View


def target(view: View, name: str) -> float | None:
    return getattr(view.definition.composite, "targets", {}).get(name)


def readings(view: View, name: str) -> list[tuple[int, float]]:
    """The id and the reading of each query that read it."""
    found = []
    for record in view.records:
        kind = view.definition.kinds[record.feedback]
        if record.status == "done" and name in kind.outputs:
            found.append((record.id, kind.split(record.result)[0][kind.outputs.index(name)]))
    return [each for each in found if each[1] is not None]


def draw_output(view: View, ax: Axes, name: str) -> Axes:
    if not (read := readings(view, name)):
        return note(ax, "No readings yet")
    ids, values = zip(*read, strict=True)
    dots = ax.scatter(
        ids, values, s=22, color=BLUE, linewidths=0, rasterized=len(ids) > VECTOR_MARKS
    )
    entries: dict[str, Artist] = {"read": dots}
    if (wanted := target(view, name)) is not None:
        entries["target"] = ax.axhline(wanted, color=INK, lw=0.8)
    return over_time(ax, label(name), entries)
