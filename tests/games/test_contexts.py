import numpy as np
import pytest
from scipy.optimize import minimize

import kpm
from kpm.acquisition.mixture import contextual_distribution, ids_distribution
from kpm.games import ContextualGame, ContextualIDS, LinearGame, Player, catalogue, simulate
from tests.conftest import reference

# In the first context θ₀ decides, and nothing is read. In the second the first action is known to
# be at least as good, once θ₁ is known to be positive, and only the other reads θ₀.
BLIND = LinearGame([[1, 0], [-1, 0]], [None, None])
SEEING = LinearGame([[0, 1], [0, 0]], [[0, 1], [1, 0]], noise=0.3)


def ratio(plans, gaps, gains, weights):
    gap, gain = (weights @ (np.array(plans) * each).sum(1) for each in (gaps, gains))
    return gap**2 / gain


@pytest.mark.parametrize("case", reference("mixtures"))
def test_mixtures_match_a_cone_solver(case):
    gaps, gains = np.array(case["gap"]), np.array(case["information"])
    weights = np.array(case["context_probability"])
    plans = contextual_distribution(gaps, gains, weights)
    assert np.allclose(plans, case["distribution"], atol=1e-4)
    assert ratio(plans, gaps, gains, weights) == pytest.approx(case["ratio"], rel=1e-4)


def test_no_joint_distribution_has_a_smaller_ratio_and_one_context_at_most_randomises():
    rng = np.random.default_rng(0)
    total = {"type": "eq", "fun": lambda p: p.reshape(4, 5).sum(1) - 1}
    for _ in range(10):
        gaps, weights = rng.random((4, 5)), rng.dirichlet(np.ones(4))
        game = gaps, gaps**2 * rng.random((4, 5)), weights
        solved = minimize(
            lambda p, game=game: ratio(p.reshape(4, 5), *game),
            np.full(20, 0.2),
            bounds=[(0, 1)] * 20,
            constraints=total,
            tol=1e-12,
        )
        plans = contextual_distribution(*game)
        assert ratio(plans, *game) == pytest.approx(solved.fun, rel=1e-5)
        assert np.count_nonzero(plans) <= 5 and np.allclose(np.sum(plans, 1), 1)


def test_the_best_pair_is_found_among_many_actions_with_ties():
    gap, gain = np.random.default_rng(0).integers(1, 30, (2, 100)) / 30
    gain = gain * gap**3
    p, share = ids_distribution(gap, gain), np.linspace(0, 1, 201)[:, None, None]
    mixed_gap, mixed_gain = (share * x + (1 - share) * x[:, None] for x in (gap, gain))
    assert (p @ gap) ** 2 / (p @ gain) <= (mixed_gap**2 / mixed_gain).min() * (1 + 1e-12)


def test_no_gap_no_information_and_costs():
    assert ids_distribution([0.5, 0], [1, 0]).tolist() == [0, 1]
    assert ids_distribution([0.5, 0.2], [0, 0]).tolist() == [0, 1]
    # A ninth of the time goes to the second action, whose draws last twice as long.
    assert ids_distribution([0.1, 1], [0, 1], [1, 2]) == pytest.approx([16 / 17, 1 / 17])


@pytest.mark.parametrize("options", [{}, {"gap": "confidence", "root_beta": 2}])
def test_contextual_ids_learns_for_a_blind_context_and_conditional_ids_cannot(options):
    game = ContextualGame([BLIND, SEEING])

    def late_regret(policy):  # the worse of two truths that differ only in the blind context
        runs = [simulate(game, [sign * 0.6, 0.8], policy, 200, seed=0) for sign in (1, -1)]
        return max(run.regret[-1] - run.regret[99] for run in runs)

    assert late_regret(ContextualIDS(**options)) < 15
    assert late_regret(kpm.IDS(**options)) > 40


@pytest.mark.parametrize("information", ["full", "directed"])
def test_with_one_context_the_two_rules_agree(information):
    players = [
        Player(catalogue.laser(), rule("confidence", information))
        for rule in (kpm.IDS, ContextualIDS)
    ]
    for player in players:
        player.tell(4, np.linspace(0, 1, 9))
    assert np.allclose(*(player.decide() for player in players))


def test_global_observability_across_contexts():
    assert ContextualGame([BLIND, SEEING]).globally_observable()
    assert not ContextualGame([BLIND, SEEING], [1, 0]).globally_observable()
    assert not ContextualGame([BLIND]).globally_observable()
    with pytest.warns(UserWarning, match="hopeless in context 0"):
        Player(ContextualGame([BLIND, SEEING], [1, 0]))


def test_a_starved_bandit_is_learned_from_several_contexts_together():
    game = catalogue.starved(np.eye(3), [0.5, 0.3, 0.2], noise=0.1)
    run = simulate(game, [0.1, 0.2, 0.9], ContextualIDS(), 200, seed=0)
    assert not game.globally_observable()  # equation 6 asks for one context that does it alone
    assert run.player.means(0).argmax() == 2 and run.regret[-1] < 40
    assert np.bincount(run.contexts) / 200 == pytest.approx([0.5, 0.3, 0.2], abs=0.1)
    with pytest.raises(ValueError, match="context must be a whole number from 0 to 2, not None"):
        run.player.ask()
