"""The opening of the report: the answer, in words for a reader who does not know the method."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape
from typing import NamedTuple

import numpy as np

from kpm.plot import outputs
from kpm.plot.style import Z
from kpm.plot.view import View
from kpm.study import Best, inspection
from kpm.study.internal import Array, summary

LITTLE, NOTHING = 0.2, 0.05
"""More queries gain little, or next to nothing, once only this share is left to settle."""

NAMED = 10
"""The most places of a ranking that the answer names."""


class Answer(NamedTuple):
    """The answer as HTML, sentences on how `good` and how `sure` it is, and what is `left`.

    `left` is the share of the question, from 0 to 1, that more queries could still settle.
    """

    html: str
    good: str
    sure: str
    left: float


def opening(view: View) -> str:
    """HTML: what is recommended, how good and how sure that is, and whether to go on."""
    if (best := view.best) is None:
        return f"<p>There is no answer yet, as nothing has been read. {escape(_basis(view))}</p>"
    answer = _top(view) or _order(view) or _optimum(view, best)
    doubt = best.note.replace(inspection.about_careless(view.core.voters()), "").strip()
    parts = {
        "How good is it?": answer.good,
        "What will the outputs be?": " ".join(_outputs(view, best)),
        "How sure is that?": answer.sure,
        "Is it within the limits?": " ".join(_limits(view, best)),
        "Is it worth going on?": _advice(answer.left, bool(doubt and best.regret)),
        "Bear in mind": best.note,
        "What does this rest on?": _basis(view),
    }
    told = (f"<dt>{ask}</dt><dd>{escape(text)}</dd>" for ask, text in parts.items() if text)
    return f"{answer.html}<dl>{''.join(told)}</dl>"


def percent(chance: float) -> str:
    """No chance is shown as a certainty."""
    return "under 1%" if chance < 0.005 else "over 99%" if chance >= 0.995 else f"{chance:.0%}"


def _optimum(view: View, best: Best) -> Answer:
    usual, spread = inspection.yardstick(view.core, view.context)
    left = 1 - inspection.sureness(view.core, view.context, best) if best.regret else 0.0
    good = (_in_units if view.has_units else _in_votes)(view, best, usual, spread)
    sure = []
    if view.ranking is not None and len(view.ranking) > 1:
        chances = dict(zip(view.ranked, view.ranking["p_best"], strict=True))
        own = chances.pop(summary.called(view.space, best.params), 0.0)
        rival = max(chances, key=chances.__getitem__, default="")
        sure.append(
            f"The chance that it is the best of all {len(view.ranking):,} is {percent(own)}. Its "
            f"nearest rival is {rival}, whose chance is {percent(chances.get(rival, 0))}."
        )
        left = max(left, 1 - own)
    elif len(spread) > 1:
        sure.append(
            f"The study reckons that it has come {percent(1 - left)} of the way from {usual} to "
            "the best one."
        )
    if view.has_units and best.regret:
        gap = summary.rounded(best.regret, best.regret)
        which = "best setting nearby" if view.core.goal.local else "true best"
        sure.append(f"The {which} is expected to be {gap} {_better(view)} than this.")
    if view.ranking is None and (tried := summary.tried(view.core, best)) and tried != best.params:
        sure.append(
            "This exact setting has not been tried. The best that has been is "
            f"{summary.called(view.space, tried)}, and the chance that this one is better is "
            f"{percent(view.core.compare(best.params, tried).probability)}."
        )
    return Answer(_setting(view, best), good, " ".join(sure), left)


def _setting(view: View, best: Best) -> str:
    space, context = view.space, summary.brief(view.context)
    where = f"<p>This is for {escape(context)}.</p>" * bool(view.context)
    if len(space.chosen) == 1:
        name = escape(summary.called(space, best.params))
        return f'<p class="answer">The best so far is <b>{name}</b>.</p>{where}'
    rows = [
        [name, summary.precisely(space.axes[name], best.params[name]), summary.extent(parameter)]
        for name, parameter in space.chosen.items()
    ]
    header = ["parameter", "set it to", "range"]
    html = summary.table(header, rows[: summary.MOST])
    if rest := rows[summary.MOST :]:
        html += f"<details><summary>{len(rest):,} more</summary>{summary.table(header, rest)}"
        html += "</details>"
    return (
        f'<p class="answer">This is the best setting so far.</p><div id="best">{html}</div>{where}'
    )


def _better(view: View) -> str:
    return "higher" if view.sign > 0 else "lower"


def _in_units(view: View, best: Best, usual: str, spread: Array) -> str:
    level = float(view.predict(spread).mean())
    lead = view.sign * (best.mean - level)
    doubt = inspection.stds(view.core, spread, view.centre)[0] if len(spread) == 1 else 0.0
    known = lead > Z * doubt  # a local model may know little of where it began
    if best.relative:
        gain = f"It is expected to be better than {usual} by about {summary.rounded(lead, lead)}. "
        return gain * bool(known) + "Only differences were measured, so there is no absolute value."
    mean, low, high = (summary.rounded(best.mean + z * best.std, best.std) for z in (0, -Z, Z))
    interval = f", and very probably (95%) between {low} and {high}" * (low != high)
    text = f"It is expected to give {mean}{interval}, where {_better(view)} is better."
    return text + f" For comparison, {usual} gives about {summary.rounded(level, lead)}." * bool(
        known
    )


def _in_votes(view: View, best: Best, usual: str, spread: Array) -> str:
    wins = inspection.wins(view.core, view.centre.repeat(len(spread), 0), spread)
    others = wins[(spread != view.centre).any(1)]
    share = others.mean() if len(others) else 0.5
    return f"Against {usual}, it is expected to win {percent(share)} of the votes."


def _top(view: View) -> Answer | None:
    """The answer of a study that looks for the best few."""
    if view.ranking is None or "p_top" not in view.ranking:
        return None
    chances = view.ranking["p_top"].to_numpy()
    rows = np.sort(np.argsort(-chances, kind="stable")[: max(round(chances.sum()), 1)])
    names, right = view.ranked, chances[rows].sum()
    sure = (
        f"About {right:.1f} of these {len(rows)} are expected to belong there. The least sure is "
        f"{names[rows[chances[rows].argmin()]]}, with a chance of {percent(chances[rows].min())}."
    )
    html = _places(f"These are the best {len(rows)} so far.", [names[i] for i in rows])
    return Answer(html, "", sure, 1 - chances[rows].min())


def _order(view: View) -> Answer | None:
    """The answer of a study that looks for the whole order."""
    if view.ranking is None or not view.core.goal.orders:
        return None
    width = float((view.ranking["rank_high"] - view.ranking["rank_low"]).abs().mean())
    sure = (
        f"On average, each of the {len(view.ranking):,} could lie about {width / 2:.1f} places "
        "higher or lower. The ranking below gives the range of each."
    )
    html = _places("This is the top of the order so far.", view.ranked[:NAMED])
    return Answer(html, "", sure, width / len(view.ranking))


def _places(sentence: str, names: list[str]) -> str:
    items = "".join(f"<li><b>{escape(name)}</b></li>" for name in names)
    return f'<p class="answer">{sentence}</p><ol>{items}</ol>'


def _outputs(view: View, best: Best) -> Iterator[str]:
    for name in (name for name in view.definition.outputs if outputs.readings(view, name)):
        if (found := inspection.output(view.core, name, best.params)) is not None:
            mean, std = (summary.rounded(each, found[1]) for each in found)
            wanted = outputs.target(view, name)
            target = "" if wanted is None else f", for a target of {wanted:g}"
            yield f"The output {name} is expected to be {mean} ± {std}{target}."


def _limits(view: View, best: Best) -> Iterator[str]:
    for row in summary.limit_rows(view.core, best):
        yield f"The reading of {row.name} must be {row.ends}."
        if row.read != "none":
            yield f"Here it is expected to be {row.expected} (one standard deviation)."
    if view.definition.measured:
        count = len({record.id for record, _ in summary.exceeding(view.core)})
        made = sum(record.status != "pending" for record in view.records)
        yield f"{count or 'None'} of the {made:,} queries exceeded a limit."
    if ids := summary.exceeded_at(view.core, best.params):
        yield f"Query {ids[-1]} exceeded one at this very setting, so measure it again before use."


def _advice(left: float, doubted: bool) -> str:
    if left > LITTLE:
        return "Yes. More queries could well change the answer."
    if doubted:
        return "Yes. The figures above may be too hopeful, for the reason given next."
    if left > NOTHING:
        return "Only if a small gain matters. More queries may improve the answer a little."
    return "Probably not. By the study's own estimate, there is little left to gain."


def _basis(view: View) -> str:
    done = [record.feedback for record in view.records if record.status == "done"]
    text = f"The study has {len(done):,} {'result' if view.has_units else 'vote'}"
    text += "s" * (len(done) != 1)
    if len(kinds := dict.fromkeys(done)) > 1:
        text += f" ({', '.join(f'{kind}: {done.count(kind):,}' for kind in kinds)})"
    if (people := len({r.voter for r in view.records if r.status == "done"} - {None})) > 1:
        text += f" from {people:,} people"
    for status, words in (("failed", "failed"), ("pending", "still unanswered")):
        if count := sum(record.status == status for record in view.records):
            text += f", with {count:,} more {words}"
    prior = view.definition.prior or view.definition.simulation
    return text + "." + " It had a head start from a prior." * bool(prior)
