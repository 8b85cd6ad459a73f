"""The posterior over one or two parameters, with the rest held at the recommendation."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from kpm.plot import queries
from kpm.plot.style import BARRED, BLUE, GREY, STAR, Z, canvas, key, label, legend, note
from kpm.plot.view import Scale, View
from kpm.study import Study
from kpm.study.internal import Params, summary

SLICES, COLUMNS = 12, 4
"""The most panels by default, and in a row: three rows that fit a page."""

CURVE_POINTS, SLICE_POINTS, MAP_POINTS = 201, 101, 41
"""Predictions along an axis: enough to look smooth at that size. A map takes the square."""

SLICE_OPTIONS = 12
"""The options whose labels fit under a panel."""

FLAT_MAP = 1e-9
"""A map that varies by less than this share of its height has only rounding error to contour."""

MEAN = ListedColormap(colormaps["GnBu"](np.linspace(0, 0.68, 256)))
STD = ListedColormap(colormaps["Greys"](np.linspace(0, 0.55, 256)))


def posterior(
    study: Study,
    ax: Axes | None = None,
    *,
    over: str | Sequence[str] | None = None,
    std: bool = False,
    context: Params | None = None,
) -> Axes:
    """The posterior as a curve or a map through the recommendation, with the queries on it.

    Args:
        study: What to draw.
        ax: Where to draw. By default, on a new figure.
        over: One or two parameters. By default, the two most relevant.
        std: Colour a map by the standard deviation instead of the mean.
        context: The value of each `Context`. By default, those of the latest query.

    Returns:
        The axes.

    Raises:
        ValueError: If `over` names a parameter that is unknown or whose effect cannot be told, or
            another argument does not fit.

    Examples:
        >>> study = kpm.Study({"x": (0, 1)}, kpm.Value())
        >>> _ = study.add({"x": 0.2}, 1.0), study.add({"x": 0.7}, 2.0)
        >>> kpm.plot.posterior(study).get_xlabel()
        'x'
    """
    view = View(study, context)
    return draw_posterior(view, ax, view.choose(over, 2), std)


def slices(
    study: Study,
    axes: Sequence[Axes] | np.ndarray | None = None,
    *,
    over: str | Sequence[str] | None = None,
    context: Params | None = None,
) -> list[Axes]:
    """One curve through the recommendation for each parameter, or for the 12 most relevant.

    Args:
        study: What to draw.
        axes: Where to draw. Given fewer than parameters, it draws the most relevant.
        over: The parameters to draw instead.
        context: The value of each `Context`. By default, those of the latest query.

    Returns:
        The axes that were drawn on.

    Raises:
        ValueError: If `over` names a parameter that is unknown or whose effect cannot be told, or
            another argument does not fit.

    Examples:
        >>> study = kpm.Study({"x": (0, 1)}, kpm.Value())
        >>> _ = study.add({"x": 0.2}, 1.0), study.add({"x": 0.7}, 2.0)
        >>> [ax.get_xlabel() for ax in kpm.plot.slices(study)]
        ['x']
    """
    view = View(study, context)
    given = None if axes is None else [canvas(ax) for ax in np.ravel(np.array(axes, dtype=object))]
    names = view.choose(over, SLICES if given is None else len(given))
    if given is None:
        from matplotlib import pyplot

        given = panels(pyplot.figure(layout="constrained"), len(names))
    return draw_slices(view, given, names)


def panels(figure: Figure, count: int) -> list[Axes]:
    """Size a figure for `count` slices with one vertical scale."""
    rows = math.ceil(count / COLUMNS)
    columns = math.ceil(count / rows)
    figure.set_size_inches(max(2.6 * columns + 0.6, 5.5), 2.5 * rows + 0.4)
    axes = list(figure.subplots(rows, columns, sharey=True, squeeze=False).flat)
    for spare in axes[count:]:
        spare.remove()
    return axes[:count]


def draw_slices(view: View, axes: Sequence[Axes], names: Sequence[str]) -> list[Axes]:
    for ax, name in zip(axes, names, strict=False):
        if view.best is None:
            note(ax).set_xlabel(label(name))
            continue
        _curve(ax, view, Scale(view, name, SLICE_POINTS, SLICE_OPTIONS))
        if (place := ax.get_subplotspec()) is not None and not place.is_first_col():
            ax.set_ylabel("")
    return list(axes[: len(names)])


def draw_posterior(view: View, ax: Axes | None, names: Sequence[str], std: bool = False) -> Axes:
    ax = canvas(ax)
    if view.best is None:
        return note(ax)
    if len(names) == 1:
        entries = _curve(ax, view, Scale(view, names[0], CURVE_POINTS))
    else:
        x, y = (Scale(view, name, MAP_POINTS) for name in names)
        entries = _map(ax, view, x, y, std)
    held = {name: value for name, value in view.best.params.items() if name not in names}
    notes = [f"at {label(summary.brief(held, 3), 50)}"] * bool(held)
    if len(view.records) > queries.MOST:
        notes.append(f"the latest {queries.MOST} of {len(view.records):,} queries")
    legend(ax, {**entries, "recommended": key(GREY, **{**STAR, "ms": 11})}, "\n".join(notes))
    return ax


def _curve(ax: Axes, view: View, x: Scale) -> dict[str, Artist]:
    mean, std = (view.predict(view.through(x), std) for std in (False, True))
    x.dress(ax.xaxis)
    ax.set_ylabel(view.quantity)
    band: Artist
    if x.smooth:
        ax.plot(x.at, mean, color=BLUE, gid="mean")
        band = ax.fill_between(x.at, mean - Z * std, mean + Z * std, color=BLUE, alpha=0.18, lw=0)
    else:
        band = ax.vlines(x.at, mean - Z * std, mean + Z * std, color=BLUE, alpha=0.35, lw=3)
        ax.plot(x.at, mean, "_", ms=10, mew=2, color=BLUE, gid="mean")
    entries: dict[str, Artist] = {"95% interval": band}
    if (barred := ~view.allowed(x)).any():
        edges = np.concatenate([ax.get_xlim()[:1], (x.at[1:] + x.at[:-1]) / 2, ax.get_xlim()[1:]])
        entries["not allowed"] = ax.fill_between(
            edges.repeat(2)[1:-1], 0, 1, barred.repeat(2).tolist(), color=BARRED, alpha=0.4, lw=0,
            transform=ax.get_xaxis_transform(), gid="barred",
        )  # fmt: skip
    if len(view.space.parameters) == 1:
        entries |= queries.on_curve(ax, view, x, mean)
    else:
        entries |= queries.as_rug(ax, view, x)
    ax.plot(x.locate(view.centre), view.predict(view.centre), gid="best", zorder=5, **STAR)
    return entries


def _map(ax: Axes, view: View, x: Scale, y: Scale, std: bool) -> dict[str, Artist]:
    heights = view.predict(view.through(x, y), std).reshape(len(y.at), len(x.at))
    x.dress(ax.xaxis)
    y.dress(ax.yaxis)
    colours = STD if std else MEAN if view.sign > 0 else MEAN.reversed()
    image: Any
    if x.smooth and y.smooth and np.ptp(heights) > FLAT_MAP * abs(heights).max():
        image = ax.contourf(x.at, y.at, heights, 14, cmap=colours)
    else:
        image = ax.pcolormesh(x.at, y.at, heights, cmap=colours, rasterized=True)
    ax.figure.colorbar(image, ax=ax, label="standard deviation" if std else view.quantity)
    entries = queries.on_map(ax, view, x, y)
    if (barred := ~view.allowed(x, y).reshape(heights.shape)).any():
        veil, tint = np.ma.masked_equal(barred, False), ListedColormap([BARRED])
        ax.pcolormesh(x.at, y.at, veil, cmap=tint, alpha=0.8, rasterized=True, gid="barred")
        entries["not allowed"] = Patch(color=BARRED, alpha=0.8)
    ax.plot(x.locate(view.centre), y.locate(view.centre), gid="best", zorder=5, **STAR)
    return entries
