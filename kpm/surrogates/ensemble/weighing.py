"""How much each member is believed: by how it has predicted the readings that followed."""

from __future__ import annotations

import numpy as np

from kpm.space.parameters import Array
from kpm.surrogates.ensemble import recipes
from kpm.surrogates.ensemble.member import Member, Score
from kpm.surrogates.state import MemberState

MEMORY = 0.8
"""The share of a score that outlasts a round. What predicts best changes as a study closes in."""

LATEST = 4
"""A member that has missed more results than this is scored on the latest ones."""

MOST = 4.0
"""The most nats that one result moves a score."""

WORST_SURPRISE = 1e4
"""A squared error counts as at most this, so that doubt fades once predictions come true."""

HINDSIGHT = 0.5
"""A vote that is left out has still shaped the window and the metric, so it counts this much."""

FIRST_SKILL, FIRST_VOTES = 0.3, 5
"""The skill that is assumed beforehand, and how many votes that is worth."""


def belief(name: str, state: MemberState) -> float:
    """The logarithm of its weight, up to a constant."""
    return state.score - recipes.HANDICAP[name]


def unseen(member: Member) -> list[int]:
    """The results that it is to be scored on."""
    told = member.data.told
    return list(range(max(member.state.seen, told - LATEST, (told + 1) // 2), told))


def lead(member: Member, reference: Member, results: list[int]) -> float:
    """Its running score less that of `reference`, once both have predicted these results.

    The rows of one result err together, so they count as the square root of their number.
    """
    old = member.state.score - reference.state.score
    wild = [np.isin(results, each.state.wild) for each in (member, reference)]
    both = [result for result, *flags in zip(results, *wild, strict=True) if not any(flags)]
    ours, theirs = member.score(both), reference.score(both)
    change = MOST * float(wild[1].sum() - wild[0].sum())
    if ours is None or theirs is None:
        return old + change
    difference = np.nan_to_num(ours.log_p - theirs.log_p) / np.sqrt(ours.rows / len(both))
    change += float(difference.clip(-MOST * len(both), MOST * len(both)))
    return MEMORY ** len(both) * old + change


def surprise(state: MemberState, score: Score | None) -> float | None:
    """The running mean of the squared standardised errors, with this score's."""
    if score is None:
        return state.surprise
    new = float(np.fmin(score.surprise, WORST_SURPRISE))
    return new if state.surprise is None else MEMORY * state.surprise + (1 - MEMORY) * new


def in_hindsight(local: Member, reference: Member) -> dict[str, float]:
    """The `score` and `skill` of a local model of votes, from each vote given all the others.

    The most informative duel is one that nobody can call, so its forecast tells little.
    """
    window = local.state.window or []
    ours, theirs = _bits(local, window), _bits(reference, window)
    if ours is None or theirs is None or (near := _bits(local, window[: len(window) // 2])) is None:
        return {}
    score = reference.state.score + HINDSIGHT * np.log(2) * (ours.sum() - theirs.sum())
    skill = (near.sum() + FIRST_SKILL * FIRST_VOTES) / (len(near) + FIRST_VOTES)
    return {"score": float(score), "skill": float(skill)}


def _bits(member: Member, results: list[int]) -> Array | None:
    """By how much each of their votes is better predicted than by a coin."""
    rows = np.isin(member.results, results).nonzero()[0]
    if not len(rows) or member.validation is None:
        return None
    return 1 + member.validation.forecast(rows).log_p / np.log(2)
