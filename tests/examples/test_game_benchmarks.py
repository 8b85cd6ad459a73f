import numpy as np
import pytest

from examples.benchmarks import games


def test_the_growth_games_are_of_their_regimes_and_the_exponent_is_the_slope():
    for regime, (game, _) in games.REGIMES.items():
        assert game.classify().regime == regime
    assert games.exponent(3 * np.arange(1, 1001) ** 0.6) == pytest.approx(0.6)
