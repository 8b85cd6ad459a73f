import itertools

import numpy as np
import pytest
from scipy.optimize import linprog, minimize

from kpm.games import LinearGame, MatrixGame, catalogue
from tests.conftest import reference

CASES = reference("games")
ARMS = np.eye(3)


def game_of(case, reward=1.0, operator=1.0):
    if "losses" in case:
        return MatrixGame(np.multiply(case["losses"], reward), case["symbols"])
    operators = [np.multiply(each, operator) for each in case["operators"]]
    return LinearGame(np.multiply(case["rewards"], reward), operators)


def answer(game):
    result = game.classify()
    return result.regime, result.pareto, [list(pair) for pair in result.neighbours]


def spans(operators, vector):
    rows = np.vstack([*operators, 0 * vector])
    return np.linalg.matrix_rank(np.vstack([rows, vector])) == np.linalg.matrix_rank(rows)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_reference_games_at_any_scale(case):
    for scales in [(1, 1), (1e6, 1e-6), (1e-6, 1e6), (1e-6, 1e-6), (1e6, 1e6)]:
        assert answer(game_of(case, *scales)) == (
            case["regime"],
            case["pareto"],
            case["neighbours"],
        )


def test_duplicates_and_unused_dimensions_change_nothing():
    rng = np.random.default_rng(0)
    for case in CASES:
        game = game_of(case)
        if isinstance(game, MatrixGame):
            twice = MatrixGame([*game.losses] * 2, game.symbols * 2)
        else:
            twice = LinearGame([*game.rewards] * 2, game.operators * 2)
            turn = np.linalg.qr(rng.normal(size=(7, game.dimension)))[0].T
            shifted = game.rewards @ turn + rng.normal(size=7)
            assert answer(LinearGame(shifted, [a @ turn for a in game.operators])) == answer(game)
        copies = [z + len(game) for z in case["pareto"]]
        assert answer(twice)[:2] == (case["regime"], case["pareto"] + copies)


def test_the_reason_names_a_pair_and_just_enough_costly_actions():
    for game in map(game_of, CASES):
        result = game.classify()
        assert (result.pair is None) == (result.regime in ("trivial", "local"))
        assert bool(result.observers) == (result.regime == "global")
        if result.pair:
            x, y = result.pair
            assert {x, y} <= set(result.pareto) and f"{x} and {y}" in result.reason
            difference, own = game.rewards[x] - game.rewards[y], [game.operators[z] for z in (x, y)]
            assert spans(game.operators, difference) == (result.regime == "global")
            assert not spans(own, difference)
    result = catalogue.duels(ARMS, edges=[(0, 1), (1, 2)]).classify()
    assert (result.pair, result.observers, result.rate) == ((0, 4), [1, 3], "n^(2/3)")
    assert "Playing actions 1 (0 against 1) and 3 (1 against 2) would" in result.reason


def test_degenerate_and_dominated_actions_of_a_lattice():
    points = np.array(list(itertools.product([-1, 0, 1], repeat=3)))
    result, faces = catalogue.bandit(points).classify(), np.abs(points).sum(1)
    assert result.pareto == np.flatnonzero(faces == 3).tolist()
    assert result.degenerate == np.flatnonzero((faces == 1) | (faces == 2)).tolist()
    assert result.dominated == [13] and len(result.neighbours) == 12


def test_a_classical_action_is_dominated_if_no_distribution_makes_it_optimal():
    for case in (case for case in CASES if "losses" in case):
        losses = np.array(case["losses"])
        k, d = losses.shape
        programs = [linprog(np.zeros(d), row - losses, [0] * k, [[1] * d], [1]) for row in losses]
        never = [a for a, program in enumerate(programs) if not program.success]
        assert game_of(case).classify().dominated == never


@pytest.mark.parametrize(("count", "dimension"), [(14, 4), (12, 7)])
def test_neighbours_are_the_pairs_that_can_tie_ahead_of_all_others(count, dimension):
    arms = catalogue.sphere(count, dimension)

    def tie(x, y):
        behind = np.delete(arms, [x, y], 0) - arms[x]
        zero, level = np.zeros(dimension), [arms[x] - arms[y]]
        return linprog(zero, behind, -np.ones(count - 2), level, [0], (None, None)).success

    expected = [pair for pair in itertools.combinations(range(count), 2) if tie(*pair)]
    assert catalogue.bandit(arms).classify().neighbours == expected
    assert len(expected) < count * (count - 1) // 2 or dimension > 5


@pytest.mark.parametrize("height", [1, 2])
def test_the_alignment_bound_solves_its_dual_program(height):
    rng = np.random.default_rng(height)
    rewards, operators = rng.normal(size=(5, 3)), rng.normal(size=(5, height, 3))
    within = {"type": "ineq", "fun": lambda v: 1 - ((operators @ v) ** 2).sum(1)}
    worst = max(
        minimize(np.dot, np.zeros(3), (x - y,), constraints=within, tol=1e-10).fun ** 2
        for x, y in itertools.combinations(rewards, 2)
    )
    bound = LinearGame(rewards, operators).classify().alignment
    assert worst * (1 - 1e-6) <= bound <= worst * 1.002
    assert LinearGame(rewards, operators, 3).classify().alignment == pytest.approx(9 * bound, 2e-3)


def test_the_alignment_bounds_that_the_paper_states():
    arms = catalogue.sphere(200, 5)
    assert catalogue.bandit(arms).classify().alignment <= 4 + 1e-9
    assert catalogue.duels(arms[:6]).classify().alignment <= 1.002
    assert catalogue.batch(catalogue.bandit(ARMS), 3).classify().alignment <= 4 * 3**2
    assert LinearGame(ARMS, [None] * 3).classify().alignment == np.inf
    assert LinearGame(ARMS[:1], [None]).classify().alignment == 0


def test_a_game_too_large_to_classify_is_refused():
    with pytest.raises(ValueError, match="400 Pareto optimal actions in r = 20 dimensions"):
        catalogue.bandit(catalogue.sphere(400, 20)).classify()
