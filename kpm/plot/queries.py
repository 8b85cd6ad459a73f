"""Drawing the queries on a curve or on a map."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array

from kpm.acquisition.floors import ROOT_TINY
from kpm.plot.marks import Mark, marks
from kpm.plot.style import INK, key
from kpm.plot.view import Scale, View
from kpm.study import Real
from kpm.study.internal import Array

MOST = 300
"""Only the latest queries are drawn: more would hide the posterior."""

CROWD = 100
"""More marks than this shrink, so that together they cover about the same area."""

MAP_ARROW, CURVE_ARROW = 0.12, 0.08
"""The longest arrows, as shares of the axes: short enough to read as local slopes."""

STEEP = 0.95
"""Slopes past this quantile get the longest arrow, so that one cliff does not shrink the rest."""

FAINTEST, FADING = 0.2, 25
"""A far mark stays visible. The rest of its opacity falls by e at a fifth of the cube's side."""

MARKERS: dict[str, tuple[str, float, bool]] = {
    "dot": ("o", 16, True),
    "grid": ("s", 11, True),
    "segment": ("o", 16, True),
    "arrow": ("o", 5, True),
    "ring": ("o", 80, False),
    "visit": ("o", 14, False),
    "failed": ("X", 40, True),
    "pending": ("D", 26, False),
}
"""For each shape, the marker at its points, its area, and whether it is filled."""

Place = Callable[[Mark], Array]
"""The `n x 2` coordinates of a mark's points."""

Aim = Callable[[Array, Array], Array]
"""The `n x 2` tips of arrows, given their `n x d` points and gradients."""


def on_map(ax: Axes, view: View, x: Scale, y: Scale) -> dict[str, Artist]:
    """Arrows point the way of improvement. Their length goes with the slope, up to a limit."""

    def locate(unit_x: Array) -> Array:
        return np.column_stack([x.locate(unit_x), y.locate(unit_x)])

    def aim(points: Array, gradients: Array) -> Array:
        moves = view.sign * gradients * ~_hidden(view, [x, y])
        slope = np.linalg.norm(moves, axis=1, keepdims=True).clip(ROOT_TINY)
        return locate(points + MAP_ARROW * moves / np.maximum(slope, np.quantile(slope, STEEP)))

    return _draw(ax, view, [x, y], lambda mark: locate(mark.points), aim)


def on_curve(ax: Axes, view: View, x: Scale, mean: Array) -> dict[str, Artist]:
    """Readings of the objective stand at their height, and all else on the posterior mean."""
    height = float(np.ptp(ax.get_ylim()))

    def on_mean(unit_x: Array) -> Array:
        at = x.locate(unit_x)
        return np.column_stack([at, np.interp(at, x.at, mean)])

    def place(mark: Mark) -> Array:
        xy = on_mean(mark.points)
        if mark.shape == "dot" or (mark.shape == "grid" and view.definition.objective is None):
            xy[:, 1] = np.where(np.isnan(mark.numbers), xy[:, 1], mark.numbers)
        return xy

    def aim(points: Array, gradients: Array) -> Array:
        slope = gradients[:, 0]
        run = CURVE_ARROW * view.sign * np.sign(slope) / np.hypot(1, slope / height)
        rise = on_mean(points)[:, 1] + slope * run
        return np.column_stack([x.locate(points + run[:, None]), rise])

    return _draw(ax, view, [x], place, aim)


def as_rug(ax: Axes, view: View, x: Scale) -> dict[str, Artist]:
    """Ticks along the foot of a slice, on which the queries themselves do not lie."""
    entries: dict[str, Artist] = {}
    ax.set_ymargin(0.08)
    for name, colour in view.colours.items():
        records = [r for r in view.records[-MOST:] if r.feedback == name and r.status == "done"]
        if len(unit_x := view.space.encode([point for r in records for point in r.points])):
            style: dict[str, Any] = {"color": colour, "alpha": _opacity(view, [x], unit_x), "lw": 1}
            ax.vlines(x.locate(unit_x), 0, 0.04, transform=ax.get_xaxis_transform(), **style)
            entries[name] = key(colour, "|", ms=8)
    return entries


def _draw(
    ax: Axes, view: View, scales: Sequence[Scale], place: Place, aim: Aim
) -> dict[str, Artist]:
    """Every artist's gid is its shape. Returns entries for the legend."""
    groups: dict[tuple[str, str], list[Mark]] = defaultdict(list)
    for record in view.records[-MOST:]:
        name = record.feedback if record.status == "done" else record.status
        for mark in marks(view.definition, record):
            groups[name, mark.shape].append(mark)
    entries: dict[str, Artist] = {}
    for (name, shape), group in groups.items():
        colour, (marker, area, filled) = view.colours.get(name, INK), MARKERS[shape]
        unit_x, xy = np.vstack([mark.points for mark in group]), np.vstack([*map(place, group)])
        alpha, solid = _opacity(view, scales, unit_x), np.full(len(xy), filled)
        roomy = float(np.clip(CROWD / len(xy), 0.3, 1))  # a crowd gets smaller marks
        common: dict[str, Any] = {"gid": shape, "zorder": 3}
        entry = key(colour, marker, mfc=colour if filled else "white")
        if shape == "segment":
            solid = np.concatenate([mark.numbers for mark in group]) > 0
            faint = 0.45 * roomy * alpha.reshape(-1, 2).mean(1)
            lines = LineCollection([*xy.reshape(-1, 2, 2)], color=colour, lw=0.8, **common)
            ax.add_collection(lines, autolim=False).set_alpha(faint)
            name, entry = f"{name} (● better)", key(colour, ls="-", lw=0.8)
        if shape == "grid" and len(scales) == 2:
            wires = [wire for mark in group for wire in _wires(place(mark))]
            ax.add_collection(LineCollection(wires, color=colour, lw=0.6, alpha=0.3), autolim=False)
        if shape == "arrow" and any(isinstance(scale.parameter, Real) for scale in scales):
            moves = aim(unit_x, np.array([mark.numbers for mark in group])) - xy
            ax.quiver(
                *xy.T, *moves.T, color=colour, alpha=alpha, angles="xy", scale_units="xy", scale=1,
                units="inches", width=0.016, headwidth=4, minlength=0, **common,
            )  # fmt: skip
            entry = key(colour, r"$\rightarrow$", ms=11, mew=0)
        order = np.argsort(solid, kind="stable")  # winners on top
        edges, faces = to_rgba_array([colour] * len(xy), alpha), np.ones((len(xy), 4))
        faces[:, 3], faces[solid] = alpha * (shape == "segment"), edges[solid]
        ax.scatter(
            xy[order, 0], xy[order, 1], area * roomy, marker=marker, facecolors=faces[order],
            edgecolors=edges[order].tolist(), linewidths=0.8, **common,
        )  # fmt: skip
        entries.setdefault(name, entry)
    return entries


def _wires(xy: Array) -> list[Array]:
    """Lines through the points that share a row or a column."""
    return [np.sort(xy[side == at], 0) for side in xy.T for at in np.unique(side)]


def _hidden(view: View, scales: Sequence[Scale]) -> np.ndarray:
    """A mask of the cube's columns that no axis shows."""
    mask = np.ones(view.space.width, dtype=bool)
    for scale in scales:
        mask[scale.columns] = False
    return mask


def _opacity(view: View, scales: Sequence[Scale], unit_x: Array) -> Array:
    """Marks fade with their distance from the slice."""
    apart = (unit_x - view.centre)[:, _hidden(view, scales)]
    return FAINTEST + (1 - FAINTEST) * np.exp(-FADING * (apart**2).sum(1) / max(apart.shape[1], 1))
