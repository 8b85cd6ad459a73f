import pickle

import numpy as np
import pytest
from scipy.optimize import minimize

import kpm
from kpm.acquisition import gaps, ids_distribution
from kpm.games import (
    ExploreThenCommit,
    Greedy,
    LinearGame,
    MatrixGame,
    Player,
    Thompson,
    catalogue,
    simulate,
)
from tests.conftest import reference

PAPER = kpm.IDS(gap="confidence", information="full")
ARMS = np.eye(3)


def told(game, policy, history):
    player = Player(game, policy, seed=0)
    for action, reading in history:
        player.tell(action, reading)
    return player


def random_game(seed, rounds=12):
    """Operators of 0 to 3 rows, each reading with its own noise, and a history."""
    rng = np.random.default_rng(seed)
    operators = [rng.normal(size=(z % 4, 3)) for z in range(8)]
    noise = [rng.uniform(0.5, 2, len(operator)) for operator in operators]
    game, theta = LinearGame(rng.normal(size=(8, 3)), operators, noise), rng.normal(size=3)
    return game, [(z, game.observe(z, theta, rng)) for z in rng.integers(8, size=rounds)]


def least_squares(game, history):
    """The paper's θ̂ and V, from their definitions."""
    rows = np.concatenate([game.operators[z] / game.noise[z][:, None] for z, _ in history])
    readings = np.concatenate([reading / game.noise[z] for z, reading in history])
    precision = np.eye(game.dimension) + rows.T @ rows
    return np.linalg.solve(precision, rows.T @ readings), precision


@pytest.mark.parametrize("case", reference("laser"), ids=lambda case: case["variant"])
def test_the_laser_matches_the_authors_code(case):
    game = catalogue.laser(case["variant"])
    history = [(h["action"], h["reading"]) for h in case["history"] for _ in range(h["repeats"])]
    player = told(game, PAPER, history)
    belief, rng = player._belief(0), np.random.default_rng(0)
    radius = gaps.confidence_radius(belief.log_det(), case["delta"], 1)
    plausible = gaps.plausible(belief.mean, belief.difference_std(), radius).numpy()
    found = {
        "true_rewards": game.rewards @ catalogue.laser_theta(),
        "root_beta": radius,
        "mean": player.means(),
        "confidence_gap": player.decide().gap,
        "plausible": plausible[belief.layout.position],
        "full_information": player.decide().information,
        "directed_information": kpm.IDS(gap="confidence").decide(belief, rng).information,
    }
    for name, values in found.items():
        assert np.allclose(values, case[name], rtol=0, atol=1e-7), name


@pytest.mark.parametrize("padded", [0, 10**9])
def test_ragged_noisy_games_follow_the_papers_formulas(padded, monkeypatch):
    monkeypatch.setattr("kpm.games.belief.PADDED", padded)
    game, history = random_game(0)
    theta, precision = least_squares(game, history)
    log_det = np.linalg.slogdet(precision)[1]
    lead = game.rewards - game.rewards[:, None]
    width = np.sqrt((lead @ np.linalg.inv(precision) * lead).sum(-1))
    gap = (lead @ theta + (np.sqrt(log_det + 2 * np.log(20)) + 1) * width).max(1)
    after = [least_squares(game, [*history, (z, game.noise[z])])[1] for z in range(8)]
    player = told(game, PAPER, history)
    assert np.allclose(player.means(), game.rewards @ theta)
    assert np.allclose(player.decide().gap, gap)
    assert np.allclose(player.decide().information, np.linalg.slogdet(after)[1] - log_det)


def test_lemma_2_the_gains_sum_to_the_log_determinant():
    game, history = random_game(1, 30)
    player, total = Player(game, PAPER), 0
    for action, reading in history:
        total += player.decide().information[action]
        player.tell(action, reading)
    assert total == pytest.approx(np.linalg.slogdet(least_squares(game, history)[1])[1])


@pytest.mark.parametrize("gap", ["posterior", "confidence", "relaxed"])
def test_lemma_5_ids_loses_at_most_twice_the_least_gap_and_lemma_14(gap):
    for seed in range(20):
        game, history = random_game(seed)
        full, directed = (
            told(game, kpm.IDS(gap, i), history).decide() for i in ("full", "directed")
        )
        assert (directed.information <= full.information + 1e-12).all()
        for p, gap_estimate, _ in (full, directed):
            assert np.count_nonzero(p) <= 2 and p.sum() == pytest.approx(1)
            assert p @ gap_estimate <= 2 * gap_estimate.min() * (1 + 1e-9)


def test_lemma_17_ucb_minimises_the_relaxed_gap_squared_over_the_variance():
    rng = np.random.default_rng(0)
    game, theta = catalogue.bandit(rng.normal(size=(12, 4))), np.full(4, 0.5)
    ucb, ids = Player(game, kpm.UCB()), Player(game, kpm.IDS("relaxed", "full", deterministic=True))
    for _ in range(60):
        action, decision = ucb.ask(), ids.decide()
        assert (decision.gap**2 / np.expm1(decision.information)).argmin() == action
        assert ids.ask() == (decision.gap**2 / decision.information).argmin()
        reading = game.observe(action, theta, rng)
        ucb.tell(action, reading)
        ids.tell(action, reading)


def test_exact_plausible_maximisers_solve_the_convex_program_and_direct_the_gain():
    stricter = 0
    for seed in range(12):
        game, history = random_game(seed, 4)
        theta, precision = least_squares(game, history)
        arms = np.unique(game.rewards, axis=0)
        distances = [
            minimize(
                lambda t, theta=theta, precision=precision: (t - theta) @ precision @ (t - theta),
                np.zeros(3),
                constraints={"type": "ineq", "fun": np.dot, "args": ((x - arms).T,)},
            ).fun
            for x in arms
        ]
        expected = np.less_equal(distances, 1.5**2)
        player = told(game, kpm.IDS("confidence", root_beta=1.5, plausible="exact"), history)
        belief = player._belief(0)
        relaxed = gaps.plausible(belief.mean, belief.difference_std(), 1.5)
        exact = gaps.exactly_plausible(belief.mean, belief.root(), 1.5, relaxed)
        assert exact.tolist() == expected.tolist()
        stricter += int(relaxed.sum() - exact.sum())
        if expected.sum() > 1:
            pairs = (arms[expected] - arms[expected, None]).reshape(-1, 3)
            w = max(pairs, key=lambda w, v=precision: w @ np.linalg.solve(v, w))
            after = [least_squares(game, [*history, (z, game.noise[z])])[1] for z in range(8)]
            ratio = w @ np.linalg.solve(precision, w) / (np.linalg.inv(after) @ w @ w)
            assert np.allclose(player.decide().information, np.log(ratio))
    assert stricter > 0


def test_precise_readings_leave_other_directions_uncertain():
    game = LinearGame([[1, 1], [1, -1]], [[1, 1], [1, -1]], noise=[1e-9, 1])
    player = told(game, PAPER, [(0, 0.3)] * 100)
    assert player.means() == pytest.approx([0.3, 0], abs=1e-6)
    assert player.decide().information == pytest.approx([np.log(1.01), np.log(3)], rel=1e-4)


def test_a_player_is_no_larger_after_many_rounds_and_can_be_pickled():
    game, theta = catalogue.laser(), catalogue.laser_theta()
    short, long = (simulate(game, theta, rounds=n, seed=0).player for n in (10, 300))
    short.decide(), long.decide()
    assert len(pickle.dumps(long)) == pytest.approx(len(pickle.dumps(short)), abs=20)
    copy = pickle.loads(pickle.dumps(long))
    assert [copy.ask() for _ in range(20)] == [long.ask() for _ in range(20)]


def test_a_seed_repeats_a_run_and_regret_sums_the_true_gaps():
    theta = np.array([0.1, 0.5, 0.2])
    first, second = (simulate(catalogue.bandit(ARMS), theta, rounds=50, seed=3) for _ in range(2))
    assert first.actions.tolist() == second.actions.tolist()
    assert np.allclose(first.regret, np.cumsum(0.5 - theta[first.actions]))


def test_ask_draws_from_the_decision_which_the_caller_cannot_spoil():
    game = catalogue.costly_look([[1, 1], [-1, 1]])
    player = told(game, PAPER, [(2, [0, 1])] * 3000)
    p, gap, gain = player.decide()
    player.decide().probability[:] = 0
    assert 0 < p[2] < 0.5 and np.allclose(p, ids_distribution(gap, gain))
    assert np.mean([player.ask() == 2 for _ in range(4000)]) == pytest.approx(p[2], abs=0.03)


def test_ids_learns_the_transductive_laser_and_ucb_does_not():
    game, theta = catalogue.laser("transductive"), catalogue.laser_theta()
    ucb = simulate(game, theta, kpm.UCB(), 1000)
    assert ucb.actions.min() >= 9 and round(ucb.regret[-1]) == 215
    assert np.median([simulate(game, theta, seed=s).regret[-1] for s in range(5)]) < 80


@pytest.mark.parametrize("policy", [kpm.UCB(), Thompson(), ExploreThenCommit(30), kpm.IDS(), PAPER])
def test_policies_settle_on_the_best_arm(policy):
    run = simulate(catalogue.bandit(ARMS, 0.1), [0.1, 0.8, -0.3], policy, 100, seed=0)
    assert np.mean(run.actions[50:] == 1) > 0.9


def test_greedy_follows_the_means_and_thompson_the_chance_of_being_best():
    game, history = catalogue.bandit(np.eye(2)), [(0, 1.0), (1, 0.0)]
    greedy, thompson = (told(game, policy, history) for policy in (Greedy(), Thompson()))
    assert {greedy.ask() for _ in range(20)} == {0}
    # The difference of the arms is N(1/2, 1), which is negative with probability 0.309.
    assert np.mean([thompson.ask() for _ in range(1000)]) == pytest.approx(0.309, abs=0.05)


def test_explore_then_commit_looks_and_then_never_changes():
    run = simulate(catalogue.costly_look(ARMS), [0, 0, 0.01], ExploreThenCommit(10), 40, seed=0)
    assert set(run.actions[:10]) == {3} and len(set(run.actions[10:])) == 1
    run.player.tell(3, [100, -100, 0] if run.actions[-1] else [-100, 100, 0])
    assert run.player.ask() == run.actions[-1]


@pytest.mark.parametrize(
    ("game", "theta", "best"),
    [
        (catalogue.apple_tasting(), [0.9, 0.1], 1),
        (catalogue.label_efficient(), [0.1, 0.9], 1),
        (catalogue.dynamic_pricing(), [0, 0.05, 0.9, 0.05], 2),
        (catalogue.two_by_four(), [0.05, 0.5, 0.05, 0.4], 1),
    ],
)
def test_ids_learns_classical_games(game, theta, best):
    runs = [simulate(game, theta, rounds=150, seed=seed).actions for seed in range(3)]
    assert np.mean(np.array(runs)[:, 100:] == best) > 0.6


def test_a_classical_game_knows_that_theta_is_a_distribution():
    game = MatrixGame([[-1, -1], [0, 0]], ["--", "--"])
    assert simulate(game, [0.3, 0.7], PAPER, 10).regret[-1] == 0
    player = Player(catalogue.apple_tasting())
    assert player.means().tolist() == [-0.5, -0.5]
    player.tell(1, "good")
    assert player.means() == pytest.approx([-0.25, -0.75])


def test_a_classical_game_has_the_posterior_of_a_prior_on_the_simplex():
    game, prior = catalogue.apple_tasting(), np.eye(2) - 1 / 2
    player = Player(game)
    player.tell(1, "good")
    theta = 1 / 2 + prior @ np.linalg.solve(prior + np.eye(2), np.array([0, 1]) - 1 / 2)
    assert player.means() == pytest.approx(-game.losses @ theta)
    uneven = kpm.games.MatrixGame([[3, 0], [0, 1]], ["--", "--"])
    with pytest.warns(UserWarning, match="hopeless"):
        gap = Player(uneven, kpm.IDS("confidence", root_beta=1)).decide().gap
    assert gap[0] == pytest.approx(1 + np.sqrt([3, -1] @ prior @ [3, -1]))


def test_playing_a_hopeless_game_warns():
    with pytest.warns(UserWarning, match="hopeless. Either of actions 0 and 1"):
        run = simulate(LinearGame(np.eye(2), [[1, 1], [1, 1]]), [0, 1], rounds=5)
    assert np.isfinite(run.regret).all()


@pytest.mark.parametrize(
    ("action", "result", "message"),
    [
        (3, 1.0, "action must be a whole number from 0 to 2"),
        (0, [1, 2], "action 0 reads 1 number"),
        (0, None, "action 0 reads 1 number"),
        (1, np.nan, "action 1's reading holds nan"),
    ],
)
def test_a_bad_result_is_refused_and_changes_nothing(action, result, message):
    player = Player(catalogue.bandit(ARMS))
    with pytest.raises(ValueError, match=message):
        player.tell(action, result)
    assert player.rounds == 0 and not player.means().any()


def test_other_bad_input_is_refused():
    with pytest.raises(ValueError, match=r"shows one of \['bad', 'good'\], not 'ripe'"):
        Player(catalogue.apple_tasting()).tell(1, "ripe")
    with pytest.raises(ValueError, match="theta must be 3 numbers"):
        simulate(catalogue.bandit(ARMS), [1, 0])
    with pytest.raises(ValueError, match="theta must be 2 probabilities"):
        simulate(catalogue.apple_tasting(), [1, 1])
    with pytest.raises(ValueError, match="never shrinks"):
        Player(catalogue.duels(ARMS), kpm.IDS(gap="relaxed")).ask()
