"""How a study has gone, what it will do next and why, and what it has found to matter."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from kpm._checks import count, known_names
from kpm.plot.style import BLUE, GREY, INK, RED, Z, canvas, key, label, legend, note
from kpm.plot.view import Scale, View
from kpm.study import Choice, Study, inspection
from kpm.study.internal import Array, Params, summary

BARS, MOST_BARS = 20, 200
"""The rows whose labels fit axes of the usual height, and the most that may be asked for."""

LOG_GAPS, LOG_TRADEOFF = 100, 20
"""Past these ratios a linear axis would press the small gaps, or the chosen mixture, against 0."""

VECTOR_MARKS = 1000
"""More marks than this are drawn as pixels, which keeps a report small."""

STEPS = np.linspace(0, 1, 200) ** 6
"""From 0 to 1, finely enough for a line to be smooth on a logarithmic axis too."""


def progress(study: Study, ax: Axes | None = None, *, context: Params | None = None) -> Axes:
    """The objective at each query's settings as it is now estimated, and the best so far.

    Args:
        study: What to draw.
        ax: Where to draw. By default, on a new figure.
        context: The value of each `Context`. By default, those of the latest query.

    Returns:
        The axes.

    Raises:
        ValueError: If `ax` is not one Axes, or `context` does not fit the study.

    Examples:
        >>> study = kpm.Study({"x": (0, 1)}, kpm.Value())
        >>> _ = study.add({"x": 0.2}, 1.0), study.add({"x": 0.7}, 2.0)
        >>> kpm.plot.progress(study).get_xlabel()
        'query'
    """
    return draw_progress(View(study, context), canvas(ax))


def gap(study: Study, ax: Axes | None = None, *, context: Params | None = None) -> Axes:
    """What each query was expected to lose when it was asked, beside the recommendation's gap.

    The arguments, the result and the errors are those of `progress`.

    Examples:
        >>> study = kpm.Study({"x": (0, 1)}, kpm.Value())
        >>> _ = study.add({"x": 0.2}, 1.0), study.add({"x": 0.7}, 2.0)
        >>> kpm.plot.gap(study).texts[0].get_text()
        'No query has been chosen by its gap'
    """
    return draw_gap(View(study, context), canvas(ax))


def tradeoff(study: Study, ax: Axes | None = None, *, context: Params | None = None) -> Axes:
    """The gap and information of each candidate for the next query, and the mixture chosen.

    Nothing is asked or stored.

    The arguments, the result and the errors are those of `progress`.

    Examples:
        >>> study = kpm.Study({"x": (0, 1)}, kpm.Value())
        >>> _ = study.add({"x": 0.2}, 1.0), study.add({"x": 0.7}, 2.0)
        >>> kpm.plot.tradeoff(study).get_ylabel()
        'expected gap'
    """
    return draw_tradeoff(View(study, context), canvas(ax))


def relevance(study: Study, ax: Axes | None = None, *, context: Params | None = None) -> Axes:
    """The share of the posterior mean's variance that involves each parameter or item feature.

    These are total Sobol indices: interactions count for every parameter in them.

    The arguments, the result and the errors are those of `progress`.

    Examples:
        >>> study = kpm.Study({"x": (0, 1)}, kpm.Value())
        >>> _ = study.add({"x": 0.2}, 1.0), study.add({"x": 0.7}, 2.0)
        >>> kpm.plot.relevance(study).get_xlabel()
        'share of the variation'
    """
    return draw_relevance(View(study, context), canvas(ax))


def ranking(
    study: Study,
    ax: Axes | None = None,
    *,
    over: str | None = None,
    top: int = BARS,
    context: Params | None = None,
) -> Axes:
    """The options of an `Items` or a `Choice`, best first, with their intervals.

    Args:
        study: What to draw.
        ax: Where to draw. By default, on a new figure.
        over: The parameter's name. By default, the first that has options.
        top: How many to show, up to 200.
        context: The value of each `Context`. By default, those of the latest query.

    Returns:
        The axes.

    Raises:
        ValueError: If `over` names no `Items` or `Choice`, or another argument does not fit.

    Examples:
        >>> study = kpm.Study({"x": kpm.Choice(["tea", "coffee"])}, kpm.Value())
        >>> _ = study.add({"x": "tea"}, 1.0), study.add({"x": "coffee"}, 2.0)
        >>> kpm.plot.ranking(study).get_yticklabels()[0].get_text()
        'coffee'
    """
    view, top = View(study, context), count("top", top, 1, MOST_BARS)
    if not (names := rankable(view)):
        raise ValueError("a ranking needs Items or a Choice: for numbers, use kpm.plot.slices")
    known_names("Items or Choice parameter", [] if over is None else [over], names)
    return draw_ranking(view, canvas(ax), names[0] if over is None else over, top)


def rankable(view: View) -> list[str]:
    return [name for name, p in view.space.chosen.items() if isinstance(p, Choice)]


def draw_progress(view: View, ax: Axes) -> Axes:
    if view.best is None:
        return note(ax)
    visits = [(r, point) for r in view.records if r.status == "done" for point in r.points]
    held = {name: value for name, value in view.context.items() if name != view.space.clock}
    unit_x = view.space.encode([point | held for _, point in visits])
    distinct, back = np.unique(unit_x, axis=0, return_inverse=True)
    mean, ids = view.predict(distinct)[back], np.array([r.id for r, _ in visits])
    entries = _by_kind(ax, view, [r.feedback for r, _ in visits], ids, mean)
    exceeding = {record.id: point for record, point in summary.exceeding(view.core)}
    ringed = np.array([exceeding.get(r.id) is point for r, point in visits])
    within = inspection.likely_within_limits(view.core, distinct)[back] & ~ringed
    so_far = view.sign * np.fmax.accumulate(np.where(within, view.sign * mean, np.nan))
    ends = np.diff(ids, append=0) != 0
    (entries["best so far"],) = ax.step(ids[ends], so_far[ends], where="post", color=BLUE)
    entries["recommended"] = ax.axhline(view.best.mean, color=INK, ls="--", lw=0.8)
    ring: dict[str, Any] = {"color": RED, "mfc": "none", "ms": 8, "gid": "exceeded"}
    if exceeding:
        (entries["exceeded a limit"],) = ax.plot(ids[ringed], mean[ringed], "o", **ring)
    if failed := [r.id for r in view.records if r.status == "failed"]:
        foot: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "color": INK, "ms": 5}
        (entries["failed"],) = ax.plot(failed, [0.02] * len(failed), "X", **foot)
        failed = [number for number in failed if number in exceeding]
        ax.plot(failed, [0.02] * len(failed), "o", transform=foot["transform"], **ring)
    return over_time(ax, view.quantity, entries)


def draw_gap(view: View, ax: Axes) -> Axes:
    if view.best is None:
        return note(ax)
    asked = [r for r in view.records if r.gap is not None]
    if not asked:
        return note(ax, "No query has been chosen by its gap")
    gaps, regret = np.array([r.gap for r in asked]), view.best.regret
    entries = _by_kind(ax, view, [r.feedback for r in asked], np.array([r.id for r in asked]), gaps)
    entries["recommended, now"] = ax.axhline(regret, color=INK, ls="--", lw=0.8)
    if gaps.max() > LOG_GAPS * min(gaps.min(), regret) > 0:
        ax.set_yscale("log")
    else:
        ax.set_ylim(0, 1.1 * max(gaps.max(), regret) or 1)
    return over_time(ax, "expected gap when asked", entries)


def draw_tradeoff(view: View, ax: Axes) -> Axes:
    if view.best is None:
        return note(ax)
    try:
        verdict = inspection.next_round(view.core, view.context)
    except ValueError:
        return note(ax, "No setting may be asked for")
    if verdict is None:
        return note(ax, "The next query is a first look, chosen by distance")
    probability, gaps, gains = verdict.decision
    if gaps is None or gains is None:
        return note(ax, "This policy weighs neither gap nor information")
    kinds = [name for name, sets in verdict.sets.items() for _ in sets]
    cost = np.array([view.definition.kinds[name].feedback.cost for name in kinds])
    gaps, rates = gaps * verdict.unit, gains / cost
    share = probability * cost / (probability @ cost)  # of the time
    rate, loss = share @ rates, share @ gaps
    entries = _by_kind(ax, view, kinds, rates, gaps, alpha=0.4, s=9, rasterized=True)
    entries |= _mixture(ax, rates, gaps, probability, (rate, loss))
    for letter, values, chosen in (("x", rates, rate), ("y", gaps, loss)):
        if wide := values.max() > LOG_TRADEOFF * chosen > 0:
            getattr(ax, f"set_{letter}scale")("symlog", linthresh=10 ** np.floor(np.log10(chosen)))
        ax.set(**{f"{letter}lim": (0, values.max() * (6 if wide else 1.25) or 1)})
    if verdict.cumulative and rate > 0:
        # The paper's information ratio Ψ = Δ²/I (section 2), held at the mixture's.
        along = STEPS * ax.get_xlim()[1]
        (entries["equal gap² / information"],) = ax.plot(
            along, loss * np.sqrt(along / rate), color=GREY, lw=1, ls=":", gid="ratio"
        )
    ax.set_xlabel("information" + " per unit of cost" * bool((cost != 1).any()))
    ax.set_ylabel("expected gap")
    legend(ax, entries)
    return ax


def _mixture(
    ax: Axes, rates: Array, gaps: Array, probability: Array, average: tuple[float, float]
) -> dict[str, Artist]:
    """Ring the one or two candidates that may be drawn, and join them."""
    chosen = probability.nonzero()[0]
    ends = np.column_stack([rates, gaps])[chosen]
    style: dict[str, Any] = {"color": INK, "clip_on": False}
    entries: dict[str, Artist] = {}
    (entries["chosen"],) = ax.plot(*ends.T, "o", ms=10, mfc="none", gid="chosen", **style)
    for end, p in zip(ends, probability[chosen], strict=True):
        ax.annotate(
            f"{100 * p:.3g}%", tuple(end), (7, 7), textcoords="offset points", fontsize="small",
            bbox={"boxstyle": "round,pad=0.15", "color": "white", "alpha": 0.8},
        )  # fmt: skip
    if len(chosen) > 1:
        safe, bold = ends[ends[:, 0].argsort()]
        ax.plot(*(safe + STEPS[:, None] * (bold - safe)).T, lw=1.2, **style)
        (entries["mixture"],) = ax.plot(*average, "D", ms=5, gid="mixture", **style)
    return entries


def draw_relevance(view: View, ax: Axes) -> Axes:
    if view.best is None:
        return note(ax)
    bars: list[tuple[str, float]] = []
    for name in view.effects:
        prefix = f"{name}: " * (len(view.effects) > 1)
        features = [(prefix + f, effect) for f, effect in view.feature_effects(name).items()]
        bars += features or [(name, view.effects[name])]
    names, effects = zip(*sorted(bars, key=lambda bar: -bar[1])[:BARS], strict=True)
    ax.barh(range(len(names)), np.minimum(effects, 1), 0.65, color=BLUE)
    ax.set_yticks(range(len(names)), [label(name) for name in names], fontsize="small")
    ax.xaxis.set_major_formatter(PercentFormatter(1, 0))
    ax.set(xlabel="share of the variation", xlim=(0, None), ylim=_rows(len(names)))
    if len(bars) > BARS:
        ax.set_ylabel(f"{BARS} most relevant of {len(bars):,}")
    return ax


def draw_ranking(view: View, ax: Axes, name: str, top: int = BARS) -> Axes:
    if view.best is None:
        return note(ax)
    scale = Scale(view, name, 0, most=int(view.space.axes[name].size))
    mean, std = (view.predict(view.through(scale), std) for std in (False, True))
    order = np.argsort(-view.sign * mean, kind="stable")
    order = order[view.allowed(scale)[order]][:top]
    if not len(order):
        return note(ax, "No option is expected to be within the limits")
    scale.keep(order)
    scale.dress(ax.yaxis)
    mean, std = mean[order], std[order]
    tried = {point[name] for r in view.records if r.status == "done" for point in r.points}
    faces = [BLUE if option in tried else "white" for option in scale.options]
    band = ax.hlines(scale.at, mean - Z * std, mean + Z * std, color=BLUE, alpha=0.35, lw=3)
    ax.scatter(mean, scale.at, 28, facecolors=faces, edgecolors=BLUE, zorder=3, gid="mean")
    ax.set_xlabel(view.quantity, loc="right")  # long names leave the axes narrow
    ax.set_ylim(_rows(len(order)))
    legend(ax, {"95% interval": band, "tried": key(BLUE), "not tried": key(BLUE, mfc="white")})
    return ax


def _rows(count: int) -> tuple[float, float]:
    """The limits of an axis that lists things from the top down, with a few kept together."""
    margin = 0.6 + max(5 - count, 0) / 2
    return count - 1 + margin, -margin


def _by_kind(
    ax: Axes, view: View, kinds: list[str], x: Array, y: Array, **style: Any
) -> dict[str, Artist]:
    style = {"s": 14, "linewidths": 0, "rasterized": len(x) > VECTOR_MARKS, **style}
    entries: dict[str, Artist] = {}
    for name, colour in view.colours.items():
        if (mine := np.array([kind == name for kind in kinds])).any():
            ax.scatter(x[mine], y[mine], color=colour, zorder=2.5, **style)
            entries[name] = key(colour)
    return entries


def over_time(ax: Axes, quantity: str, entries: dict[str, Artist]) -> Axes:
    ax.set(xlabel="query", ylabel=quantity, xlim=(0, None))
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    legend(ax, entries)
    return ax
