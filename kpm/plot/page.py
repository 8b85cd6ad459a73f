"""The report: a study's answer, evidence and charts as one HTML page that needs nothing else."""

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
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kpm._checks import flag
from kpm.plot import answer, charts, evidence, limits, maps, outputs
from kpm.plot.view import View
from kpm.study import Study
from kpm.study.internal import Params, summary

RANKINGS = 4
"""The most charts of rankings, so that a large study's page stays short."""

WIDTH = 3.7
"""A chart's inches. Across a phone's screen, its smallest text is then 11 pixels high."""

Picture = tuple[str, str, Axes]
"""A heading, a sentence that explains it, and what is drawn."""


def report(
    study: Study,
    path: str | os.PathLike[str],
    *,
    context: Params | None = None,
    overwrite: bool = False,
) -> Path:
    """Write the answer in plain words, then the evidence, then the model's charts, to `path`.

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
    sections = {
        "The answer": answer.opening(view),
        "Ranking": evidence.ranking(view),
        "Limits": evidence.limits(view) + _gallery(_limits(view)),
        "Outputs": _gallery(_outputs(view)),
        "Images": _gallery(_images(view)),
        "How the screens are mounted": summary.mountings(view.core) if view.best else "",
        "Voters": evidence.voters(view),
        "Latest queries": evidence.queries(view),
        "How the study reasons": _gallery(_charts(view)) if view.best else "",
    }
    body = "\n".join(
        f"<section><h2>{h}</h2>{html}</section>" for h, html in sections.items() if html
    )
    page = f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{files("kpm.plot").joinpath("page.css").read_text("utf-8")}</style></head>
<body><main><h1>{title}</h1>
{body.replace(" = ", "&nbsp;=&nbsp;")}
</main></body></html>
"""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, "utf-8")
    return path


def _is_replaceable(path: Path) -> bool:
    """Whether a file is empty, or has a report's title and ends as a report does."""
    page = path.read_bytes().strip()
    return not page or (b"<title>kpm report" in page and page.endswith(b"</main></body></html>"))


def _limits(view: View) -> Iterator[Picture]:
    for name in view.definition.measured:
        caption = "Each mark is one reading. Those in the shaded band exceeded the limit."
        yield name, caption, limits.draw_limit(view, _axes(2.6), name)


def _outputs(view: View) -> Iterator[Picture]:
    for name in view.definition.outputs:
        if name not in view.definition.measured:
            yield name, "Each dot is one reading.", outputs.draw_output(view, _axes(2.6), name)


def _images(view: View) -> Iterator[Picture]:
    for record, index in evidence.images(view):
        where = summary.called(view.space, record.params)
        caption = f"This is the latest one, from query {record.id}, taken at {where}."
        yield record.feedback, caption, evidence.draw_image(view, _axes(3), record, index)


def _charts(view: View) -> Iterator[Picture]:
    caption = "Each dot shows how good a setting that was tried now seems, given all the results."
    yield "Progress", caption, charts.draw_progress(view, _axes())
    rankable = charts.rankable(view)
    for name in rankable[:RANKINGS]:
        caption = "The best options come first, and a longer bar means more doubt."
        rows = min(view.space.axes[name].size, charts.BARS)
        yield f"Ranking: {name}", caption, charts.draw_ranking(view, _axes(1.6 + rows / 6), name)
    if view.names != rankable[:1]:
        names = view.choose(None, 2)
        caption = "This is what the study expects of each setting, with the queries that taught it."
        if len(view.space.parameters) > len(names):
            caption += " The other parameters are held at the answer, and far queries are faint."
        yield "What it expects", caption, maps.draw_posterior(view, _axes(), names)
        if len(names) > 1:
            caption = "The darker the shade, the less the study knows about a setting."
            yield "What it doubts", caption, maps.draw_posterior(view, _axes(), names, std=True)
    if len((ax := charts.draw_relevance(view, _axes())).patches) > 1:
        cast(Figure, ax.figure).set_figheight(1.4 + len(ax.patches) / 6)
        caption = "The longer its bar, the more the result depends on that input."
        yield "What matters", caption, ax
    if len(view.names) > 1:
        names = view.choose(None, maps.SLICES)
        axes = [maps.draw_slices(view, [_axes(2.2)], [name])[0] for name in names]
        lows, highs = zip(*(ax.get_ylim() for ax in axes), strict=True)
        for name, ax in zip(names, axes, strict=True):
            ax.set_ylim(min(lows), max(highs))
            ax.locator_params("y", nbins=4)
            caption = "This shows the effect of moving away from the star, with a 95% interval."
            caption += " A red band is not allowed." * bool(ax.findobj(_is_barred))
            yield f"Changing {name}", caption, ax
    if any(record.gap is not None for record in view.records):
        caption = "Each dot shows how far a query was expected to fall short of the best setting."
        yield "What the queries cost", caption, charts.draw_gap(view, _axes())
    if (ax := charts.draw_tradeoff(view, _axes())).has_data():
        caption = (
            "Each dot could be asked next: lower ones lose less, and those to the right teach more."
        )
        yield "The next query", caption, ax


def _is_barred(artist: Artist) -> bool:
    return artist.get_gid() == "barred"


def _axes(height: float = 3.6) -> Axes:
    return Figure((WIDTH, height), layout="constrained").subplots()


def _gallery(pictures: Iterator[Picture]) -> str:
    figures = "".join(_figure(*picture) for picture in pictures)
    return figures and f'<div class="pictures">{figures}</div>'


def _figure(heading: str, caption: str, ax: Axes) -> str:
    figure, svg = cast(Figure, ax.figure), io.BytesIO()
    if legend := ax.get_legend():  # above narrow axes, it would squeeze them
        legend.remove()
        figure.legend(
            [*filter(None, legend.legend_handles)], [text.get_text() for text in legend.texts],
            title=legend.get_title().get_text(), loc="outside upper left", ncols=2, frameon=False,
            alignment="left", fontsize="small", title_fontsize="small",
        )  # fmt: skip
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "kpm"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # text stays text, and the browser has the fonts
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return (
        f'<figure><h3>{escape(heading)}</h3><img src="{source}" alt="{escape(heading)}">'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
    )
