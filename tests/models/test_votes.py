"""Which option of a vote is listed first says nothing. Only `shown` tells of sides."""

from itertools import pairwise

import numpy as np
import pytest

import kpm


def study_of(votes, voters, winner_first, feedback=None):
    """`votes` are (winner, loser). Unless the winner is listed first, the alphabet decides."""
    study = kpm.Study(
        {"item": kpm.Choice(sorted({*"".join(votes)}))}, feedback or kpm.Duel(), seed=0
    )
    for turn, vote in enumerate(np.random.default_rng(0).permutation(votes).tolist()):
        a, b = vote if winner_first else sorted(vote)
        result = (a != vote[0]) * 1 if feedback else "ab"[a != vote[0]]
        voter = f"voter {turn % voters}" if voters else None
        study.add({"item": a}, result, other={"item": b}, voter=voter)
    return study


def probability(study, a, b):
    return study.compare({"item": a}, {"item": b}).probability


@pytest.mark.parametrize("voters", [0, 1, 6, 60])
def test_45_wins_to_15_are_as_convincing_however_they_are_listed(voters):
    votes = ["AB"] * 45 + ["BA"] * 15
    first, fixed = (probability(study_of(votes, voters, way), "A", "B") for way in (True, False))
    assert first == pytest.approx(fixed, abs=1e-4)
    assert first > (0.999 if voters < 2 else 0.99)


@pytest.mark.parametrize("voters", [0, 4])
def test_a_chain_of_wins_listed_winner_first_is_in_order(voters):
    study = study_of(["DB", "BE", "EA", "AC"] * 8, voters, True)
    assert all(probability(study, a, b) > 0.9 for a, b in pairwise("DBEAC"))
    assert not voters or (study.model.verdict().lapses.sum(1) < 0.1).all()


def test_a_pick_of_two_is_a_duel():
    votes = ["AB"] * 5 + ["BA"] * 2
    pick, duel = (study_of(votes, 0, True, kind) for kind in (kpm.Pick(2), None))
    assert probability(pick, "A", "B") == pytest.approx(probability(duel, "A", "B"))
