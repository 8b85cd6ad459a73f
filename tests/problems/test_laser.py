from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from kpm.problems import Laser
from tests.conftest import reference

SETTING = {"x": 0.1, "y": -0.4}


def query(feedback):
    return SimpleNamespace(feedback=feedback, params=SETTING)


def test_power_is_the_reward_of_the_papers_laser():
    laser = Laser((0.5, 0.5))
    powers = [laser.power({"x": x, "y": y}) for x, y in product([-0.5, 0, 0.5], repeat=2)]
    np.testing.assert_allclose(powers, reference("laser")[0]["true_rewards"][9:])


def test_no_setting_beats_the_best():
    laser, grid = Laser.random(3), np.linspace(-1, 1, 41)
    assert 0 <= min(laser.regret({"x": x, "y": y}) for x, y in product(grid, grid)) < 1e-3


def test_the_seed_places_the_beam():
    centres = np.array([Laser.random(seed).centre for seed in range(100)])
    assert 0.65 < np.abs(centres).max() <= 0.7
    assert Laser.random(5).centre == Laser.random(5, direct=False).centre != Laser.random(6).centre


def test_the_screen_earns_nothing_and_reads_nine_points():
    laser, rng = Laser((0.6, -0.4)), np.random.default_rng(0)
    readings = np.array([laser.measure(query("screen"), rng) for _ in range(300)])
    assert laser.reward(query("screen")) == 0
    assert laser.offsets[readings.mean(axis=0).argmax()].tolist() == [0.5, 0]
    assert (readings - laser.screen(SETTING)).std() == pytest.approx(0.05, rel=0.1)


def test_running_reads_the_power_only_in_the_direct_variant():
    laser, rng = Laser((0.6, -0.4)), np.random.default_rng(0)
    readings = [laser.measure(query("value"), rng) for _ in range(500)]
    assert np.mean(readings) == pytest.approx(laser.reward(query("value")), abs=0.05)
    assert np.std(readings) == pytest.approx(0.3, rel=0.1)
    assert Laser((0.6, -0.4), direct=False).measure(query("silent"), rng) is None


def test_a_beam_out_of_reach_is_refused():
    with pytest.raises(ValueError, match="between -1 and 1"):
        Laser((2.0, 0.0))
