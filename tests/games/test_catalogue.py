import itertools

import numpy as np
import pandas as pd
import pytest

from kpm.games import ContextualGame, LinearGame, MatrixGame, catalogue
from tests.conftest import reference

ARMS = np.eye(3)
NAMED = {case["name"]: case for case in reference("games")}


@pytest.mark.parametrize(
    ("game", "actions", "regime"),
    [
        (catalogue.bandit(ARMS, noise=[1, 2, 3]), 3, "local"),
        (catalogue.full_information(ARMS), 3, "local"),
        (catalogue.semi_bandit(np.eye(4), 2), 6, "local"),
        (catalogue.semi_bandit(ARMS, [[0], [1, 2]]), 2, "local"),
        (catalogue.batch(catalogue.bandit(ARMS), 2), 6, "local"),
        (catalogue.duels(ARMS), 6, "local"),
        (catalogue.duels(ARMS, "first"), 9, "local"),
        (catalogue.duels(ARMS, edges=[(0, 1), (2, 1)]), 5, "global"),
        (catalogue.duels(ARMS, edges=[(0, 1)]), 4, "hopeless"),
        (catalogue.transductive(ARMS, ARMS), 3, "local"),
        (catalogue.transductive(ARMS, ARMS + 1), 6, "global"),
        (catalogue.transductive(ARMS, ARMS[:2]), 3, "hopeless"),
        (catalogue.costly_look(catalogue.sphere(16)), 17, "global"),
        (catalogue.laser("direct"), 18, "local"),
        (catalogue.laser("transductive"), 18, "global"),
        (catalogue.label_efficient(0.3), 3, "local"),
    ],
)
def test_the_regimes_that_the_paper_states(game, actions, regime):
    assert (len(game), game.classify().regime) == (actions, regime)


@pytest.mark.parametrize(
    ("game", "name"),
    [
        (catalogue.duels(ARMS), "duels, average reward"),
        (catalogue.duels(ARMS, "first"), "duels, first-arm reward"),
        (catalogue.duels(ARMS, edges=[(0, 1), (1, 2)]), "duels on a path"),
        (catalogue.apple_tasting(), "apple tasting"),
        (catalogue.label_efficient(), "label-efficient prediction"),
        (catalogue.dynamic_pricing(), "dynamic pricing"),
        (catalogue.two_by_four(), "the book's 2 x 4 game"),
    ],
)
def test_the_games_are_those_of_the_reference(game, name):
    case = NAMED[name]
    if "losses" in case:
        assert game.losses.tolist() == case["losses"]
        expected = MatrixGame(case["losses"], case["symbols"]).operators
    else:
        assert game.rewards.tolist() == case["rewards"]
        expected = np.array(case["operators"])
    assert [a.tolist() for a in game.operators] == [a.tolist() for a in expected]


def test_a_batch_earns_the_sum_and_reads_each_member_with_its_noise():
    game = catalogue.batch(LinearGame(np.eye(2), [np.eye(2), None], [0.5, 1]), 2)
    assert game.rewards.tolist() == [[2, 0], [1, 1], [0, 2]]
    assert [std.tolist() for std in game.noise] == [[0.5] * 4, [0.5] * 2, []]


def test_a_sphere_has_unit_arms_in_every_direction():
    arms, directions = catalogue.sphere(500, 3), np.random.default_rng(0).normal(size=(3, 100))
    assert np.allclose(np.linalg.norm(arms, axis=1), 1)
    assert (arms @ directions / np.linalg.norm(directions, axis=0)).max(0).min() > 0.97


@pytest.mark.parametrize("name", [name for name, case in NAMED.items() if "losses" in case])
def test_the_estimator_is_unbiased_for_every_outcome(name):
    game = MatrixGame(NAMED[name]["losses"], NAMED[name]["symbols"])
    result = game.classify()
    if result.regime == "hopeless":
        with pytest.raises(ValueError, match="no symbols reveal"):
            game.estimator(*result.pair)
        return
    for a, b in itertools.product(result.pareto, repeat=2):
        v = game.estimator(a, b)
        terms = np.array([[v[c][s] for s in row] for c, row in enumerate(game.symbols)])
        assert np.allclose(terms.sum(0), game.losses[a] - game.losses[b])


def test_the_estimator_of_local_neighbours_needs_no_other_action():
    v = catalogue.label_efficient(0.3).estimator(0, 2)
    assert v[1] == {"-": 0} and any(v[2].values())


def test_a_table_of_arms_is_read_by_rows():
    table = pd.DataFrame({"x": [1, 0, 2], "y": [0, 1, 2]})
    assert catalogue.bandit(table).rewards.tolist() == [[1, 0], [0, 1], [2, 2]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LinearGame([], []), "no rewards: a game needs action 0"),
        (lambda: LinearGame([[]], [[]]), "action 0's row of rewards must be a list of 1 to 2,000"),
        (lambda: LinearGame([[1, 0], [1]], [[], []]), "action 1's row of rewards has length 1"),
        (lambda: LinearGame([[1], [np.nan]], [[], []]), "action 1's row of rewards holds nan"),
        (lambda: LinearGame([[1], ["one"]], [[], []]), "action 1's row of rewards must be real"),
        (lambda: LinearGame(ARMS, [[], []]), "action 2 has none"),
        (lambda: LinearGame(ARMS, [[], [[1, 0, 0], [1]], []]), "action 1's operator must be real"),
        (lambda: LinearGame(ARMS, [[], [], [1, 0]]), "action 2's operator must have rows of"),
        (lambda: LinearGame(ARMS, [[], [0, np.inf, 0], []]), "action 1's operator holds inf"),
        (lambda: LinearGame(ARMS, [[], np.ones((5000, 3)), []]), "action 1's .* 20,000,000"),
        (lambda: LinearGame(ARMS, ARMS, [1, 0, 1]), "action 1's noise must be a positive"),
        (lambda: LinearGame(ARMS, ARMS, [1, 1, [1, 1]]), "action 2's noise"),
        (lambda: LinearGame(itertools.repeat([1]), []), "action 5000 exceeds the limit of 5,000"),
        (lambda: MatrixGame([[0, 1], [1, 0]], [["a", "b"], ["a"]]), "action 1 needs 2 symbols"),
        (lambda: MatrixGame([[0, 1]], [["a", np.nan]]), "action 0 needs 2 symbols"),
        (lambda: catalogue.semi_bandit(np.eye(60), 30), "the limit of 5,000"),
        (lambda: catalogue.semi_bandit(ARMS, 4), "subsets must be .* to 3, not 4"),
        (lambda: catalogue.batch(catalogue.bandit(ARMS), 10**9), "up to 100 actions"),
        (lambda: catalogue.duels(ARMS, edges=[(0, 3)]), "from 0 to 2, not 3"),
        (lambda: catalogue.duels(ARMS, edges=(0, 1)), "edges must be lists"),
        (lambda: catalogue.laser("indirect"), "'direct' or 'transductive'"),
        (lambda: catalogue.starved(ARMS, [1, 1, 1]), "3 probabilities that sum to 1"),
        (lambda: ContextualGame(map(catalogue.bandit, [ARMS, [[1]]])), "context 1 is .* share θ"),
    ],
)
def test_bad_games_are_refused_by_name(make, message):
    with pytest.raises(ValueError, match=message):
        make()
