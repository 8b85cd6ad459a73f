"""The alignment constant of a distribution of contexts, and local observability across them."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy.optimize import minimize

from kpm.games import ContextualGame, LinearGame, catalogue
from kpm.games.structure import across_contexts

ARMS = [[1, 0], [0, 1], [-1, -1]]


def random_game(rng, actions=3):
    return LinearGame(rng.normal(size=(actions, 2)), rng.normal(size=(actions, 1, 2)), noise=0.5)


def equation_14(games, nu, pairs, v):
    """As printed, for one pair and one v in each context. The best u and g are found for each."""
    inner = np.abs((v * pairs).sum(1))
    read = [((np.vstack(game.operators) @ v.T / 0.5) ** 2 / inner).max() for game in games]
    return (nu @ np.sqrt(inner)) ** 2 / (nu @ read)


@pytest.mark.parametrize("seed", range(3))
def test_the_alignment_is_the_maximum_of_equation_14(seed):
    rng, nu = np.random.default_rng(seed), np.array([0.3, 0.7])
    games, best = [random_game(rng, 3), random_game(rng, 2)], 0
    for pairs in product(*([x - y for x, y in combinations(g.rewards, 2)] for g in games)):

        def loss(v, pairs=pairs):
            return -equation_14(games, nu, np.array(pairs), v.reshape(2, 2))

        v = min(rng.normal(size=(300, 4)), key=loss)
        for _ in range(3):  # a simplex stalls at the kinks
            v = minimize(loss, v, method="Nelder-Mead").x
        best = max(best, -loss(v))
    assert ContextualGame(games, nu).alignment() == pytest.approx(best, rel=3e-3)


@pytest.mark.parametrize("seed", range(3))
def test_lemma_21_and_the_bound_for_large_games(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    games, nu = [random_game(rng) for _ in range(3)], rng.dirichlet(np.ones(3))
    alone = [game.classify().alignment for game in games]
    assert ContextualGame(games, [0, 1, 0]).alignment() == pytest.approx(alone[1], rel=1e-3)
    exact = ContextualGame(games, nu).alignment()
    monkeypatch.setattr(across_contexts, "MAX_CHOICES", 0)
    assert exact / 1.001 <= ContextualGame(games, nu).alignment() <= nu @ alone * 1.001


@pytest.mark.parametrize("arms", [2, 12])
def test_alignments_that_are_known_in_closed_form(arms):
    assert catalogue.blind_bandit(np.eye(arms), 0.2).alignment() == pytest.approx(20, rel=1e-3)
    assert catalogue.blind_bandit(np.eye(arms), 0).alignment() == np.inf
    nu = np.arange(1, arms + 1) / np.arange(1, arms + 1).sum()
    rarest = 1 / nu[0] + 1 / nu[1]  # the variance of the two rarest arms' difference in a round
    assert catalogue.starved(np.eye(arms), nu).alignment() == pytest.approx(rarest, rel=1e-3)


def test_a_game_with_no_choice_needs_nothing():
    game = ContextualGame([LinearGame([[1, 0]], [[]])] * 2)
    assert game.alignment() == 0 and game.locally_observable()


@pytest.mark.parametrize(
    "game",
    [
        catalogue.bandit(ARMS),
        catalogue.duels(ARMS),
        catalogue.costly_look(ARMS),
        catalogue.apple_tasting(),
        catalogue.label_efficient(),
        catalogue.dynamic_pricing(),
        LinearGame(ARMS, [[]] * 3),
    ],
)
def test_copies_of_one_context_are_that_game(game):
    copies, alone = ContextualGame([game, game], [0.3, 0.7]), game.classify()
    assert copies.locally_observable() == (alone.regime == "local")
    assert copies.alignment() == pytest.approx(alone.alignment, rel=2e-3)


def test_a_tie_must_be_read_by_what_is_optimal_elsewhere_on_all_of_it():
    blind = LinearGame([[1, 0], [-1, 0]], [[], []])  # it ties where θ₀ = 0, whatever θ₁ is

    def beside(up, down):
        return ContextualGame([blind, LinearGame([[0, 1e-6], [0, -1e-6]], [up, down])])

    assert beside(np.eye(2), [1, 0]).locally_observable()
    half = beside(np.eye(2), [0, 1])  # while θ₁ < 0, reading θ₀ costs reward
    assert half.globally_observable() and not half.locally_observable()
    assert catalogue.blind_bandit(ARMS).locally_observable()
    assert not catalogue.blind_bandit(ARMS, seeing=0).locally_observable()


def test_contexts_may_pool_their_readings():
    readers = [LinearGame([[0, 0]], [row]) for row in np.eye(2)]
    game = ContextualGame([LinearGame([[1, 1], [0, 0]], [[], []]), *readers])
    assert game.locally_observable() and not game.globally_observable()
    assert catalogue.starved(np.eye(2)).locally_observable()
    assert not catalogue.starved(np.eye(3), [0.5, 0.5, 0]).locally_observable()


def test_what_cannot_be_done_is_named(monkeypatch):
    monkeypatch.setattr(across_contexts, "ALIGNMENT_WORK", 100)
    with pytest.raises(ValueError, match="too many pairs"):
        catalogue.blind_bandit(ARMS).alignment()
    with pytest.raises(ValueError, match="seeing must be a probability"):
        catalogue.blind_bandit(ARMS, 1.5)
    with pytest.raises(ValueError, match="too many to examine"):
        catalogue.blind_bandit(catalogue.sphere(80)).locally_observable()
