"""What the pictures have in common."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

INK, BLUE, GREY = "#1b1b1f", "#2a6f97", "#8a8f98"
RED, BARRED = "#b3261e", "#dfb8b4"
KINDS = ("#b8430a", "#5b2a86", "#0a6b45", "#a3195b", "#6b5600", INK)
STAR: dict[str, Any] = {"marker": "*", "ms": 15, "mfc": "#ffd23f", "mec": INK, "mew": 0.8, "ls": ""}
Z = 1.96
"""Intervals hold 95% of the posterior."""


def canvas(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise ValueError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}")
    return ax


def label(text: object, most: int = 32) -> str:
    """A user's text on one short line, which Matplotlib will not take for mathematics."""
    plain = "".join(c if c.isprintable() else " " for c in str(text))
    return (plain if len(plain) <= most else plain[: most - 1] + "…").replace("$", r"\$")


def note(ax: Axes, text: str = "No results yet") -> Axes:
    """Say why there is nothing to draw."""
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center", color=GREY)
    ax.tick_params(which="both", left=False, bottom=False, labelleft=False, labelbottom=False)
    return ax


def key(colour: str, marker: Any = "o", **more: Any) -> Line2D:
    """An entry for a legend."""
    return Line2D([], [], color=colour, marker=marker, **{"ls": "", "ms": 5, **more})


def legend(ax: Axes, entries: Mapping[str, Artist], title: str = "") -> None:
    """A legend above the axes, where it hides no data."""
    ax.legend(
        list(entries.values()), [label(name) for name in entries], title=title, ncols=3,
        loc="lower left", bbox_to_anchor=(0, 1), frameon=False, borderaxespad=0, alignment="left",
        fontsize="small", title_fontsize="small", handletextpad=0.4, columnspacing=1,
    )  # fmt: skip
