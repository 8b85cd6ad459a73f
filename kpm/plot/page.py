"""The report: a study's tables and pictures as one HTML page that needs nothing else."""

from __future__ import annotations

import base64
import io
import os
import warnings
from collections.abc import Iterator
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import cast

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kpm._checks import flag
from kpm.plot import charts, limits, maps
from kpm.plot.view import View
from kpm.study import Study
from kpm.study.internal import Params, summary

QUERIES, RANKINGS = 50, 4
"""The most rows of queries, and rankings, so that a large study's page stays short."""

WIDE = 7
"""A figure of more inches than this would be too small in one column of the page."""


def report(
    study: Study,
    path: str | os.PathLike[str],
    *,
    context: Params | None = None,
    overwrite: bool = False,
) -> Path:
    """Write the recommendation, its rivals, limits, pictures, voters and queries to `path`.

    Args:
        study: What to report.
        path: An .html file. An earlier report is replaced, and missing folders are made.
        context: The value of each `Context`. By default, those of the latest query.
        overwrite: Replace any other file too.

    Returns:
        The path.

    Raises:
        ValueError: If `path` does not end in .html, or is a file that is no report.

    Examples:
        >>> kpm.plot.report(kpm.Study({"x": (0, 1)}, kpm.Value()), "report.html").name
        'report.html'
    """
    view, path = View(study, context), Path(path).expanduser()
    own = view.path is not None and path.exists() and path.samefile(view.path)
    if own or path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"the report needs a file of its own that ends in .html, not {path}")
    if not flag("overwrite", overwrite) and path.is_file() and not _is_replaceable(path):
        raise ValueError(
            f"{path} exists and is not a report by kpm: choose another name, or give the option "
            "overwrite"
        )
    title = escape("kpm report" if view.path is None else f"kpm report: {view.path.name}")
    figures = "".join(_figure(*picture) for picture in _pictures(view)) if view.best else ""
    contest = summary.contest(view.core, view.best) if view.best else ""
    ranking = _section("Ranking", summary.ranking(view.core, view.context)) if view.best else ""
    page = f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{files("kpm.plot").joinpath("page.css").read_text("utf-8")}</style></head>
<body><main><h1>{title}</h1>
<section>{summary.overview(view.core, view.best)}{contest}</section>
{_section("Limits", summary.limits(view.core, view.best))}
{_section("Calibration", summary.mountings(view.core) if view.best else "")}
{ranking}
<div class="pictures">{figures}</div>
{_section("Voters", summary.panel(view.core))}
{_section("Latest queries", summary.latest(view.core, QUERIES))}
</main></body></html>
"""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, "utf-8")
    return path


def _is_replaceable(path: Path) -> bool:
    """Whether a file is empty, or has a report's title and ends as a report does."""
    page = path.read_bytes().strip()
    return not page or (b"<title>kpm report" in page and page.endswith(b"</main></body></html>"))


def _section(heading: str, table: str) -> str:
    return table and f"<section><h2>{heading}</h2>{table}</section>"


def _pictures(view: View) -> Iterator[tuple[str, str, Axes]]:
    """Each picture that applies, with its heading and caption."""
    rankable = charts.rankable(view)
    for name in rankable[:RANKINGS]:
        caption = "The best options first, with any other parameters at the recommendation."
        yield f"Ranking: {name}", caption, charts.draw_ranking(view, _axes(), name)
    if view.names != rankable[:1]:
        names = view.choose(None, 2)
        caption = "What the study expects, with the queries that taught it."
        if len(view.space.parameters) > len(names):
            caption += " This is a slice through the recommendation: queries far from it are faint."
        yield "Posterior", caption, maps.draw_posterior(view, _axes(), names)
        if len(names) > 1:
            caption = "The darker the shade, the less the study knows."
            yield "Uncertainty", caption, maps.draw_posterior(view, _axes(), names, std=True)
    caption = "How good each query's setting was, judged by all the results so far."
    yield "Progress", caption, charts.draw_progress(view, _axes())
    for name in view.definition.measured:
        caption = "Each reading, against what is allowed."
        yield f"Limit: {name}", caption, limits.draw_limit(view, _axes(), name)
    if any(record.gap is not None for record in view.records):
        caption = "What each query was expected to lose against the optimum."
        yield "Expected gap", caption, charts.draw_gap(view, _axes())
    if (ax := charts.draw_tradeoff(view, _axes())).has_data():
        caption = "Each dot is a candidate. Lower loses less, and further right teaches more."
        yield "The next query", caption, ax
    if len((ax := charts.draw_relevance(view, _axes())).patches) > 1:
        caption = "How much of the variation in the posterior mean involves each input."
        yield "Relevance", caption, ax
    if len(view.names) > 1:
        names = view.choose(None, maps.SLICES)
        axes = maps.panels(Figure(layout="constrained"), len(names))
        caption = "Through the recommendation, with 95% intervals. The ticks are queries."
        yield "Slices", caption, maps.draw_slices(view, axes, names)[0]


def _axes() -> Axes:
    return Figure((5.5, 4.4), layout="constrained").subplots()


def _figure(heading: str, caption: str, ax: Axes) -> str:
    figure, svg = cast(Figure, ax.figure), io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "kpm"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # text stays text, and the browser has the fonts
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    wide = ' class="wide"' * bool(figure.get_figwidth() > WIDE)
    return (
        f'<figure{wide}><h2>{escape(heading)}</h2><img src="{source}" alt="{escape(heading)}">'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
    )
