import numpy as np
import pytest
from scipy.stats import qmc

from kpm.problems import FUNCTIONS, MORE_FUNCTIONS

ALL = FUNCTIONS | MORE_FUNCTIONS
each = pytest.mark.parametrize("u", ALL.values(), ids=ALL)


@each
def test_normalised_by_one_recipe(u):
    x = qmc.Sobol(u.dim, seed=1).random(2**13)
    assert u.value(x).std() == pytest.approx(1, rel=0.02)
    assert np.sqrt(np.mean(u.gradient(x) ** 2)) / 10 == pytest.approx(u.gradient_noise, rel=0.02)
    assert u.regret(x).min() > 0
    assert np.abs(u.argmax - 0.5).max() > 0.15


@pytest.mark.parametrize(
    ("name", "maximum"),
    [("branin", -0.00776), ("camel", 0.87791), ("hartmann3", 4.04218), ("hartmann6", 8.63183)],
)
def test_maximum_is_the_published_one(name, maximum):
    assert FUNCTIONS[name].maximum == pytest.approx(maximum, abs=1e-4)


@each
def test_gradient_matches_central_differences(u):
    x, step = np.random.default_rng(0).uniform(0.1, 0.9, u.dim), 1e-6 * np.eye(u.dim)
    expected = (u.value(x + step) - u.value(x - step)) / 2e-6
    np.testing.assert_allclose(u.gradient(x), expected, rtol=1e-5, atol=1e-6)


@each
def test_corners_are_inside_the_box(u):
    assert np.isfinite(u.value([np.zeros(u.dim), np.ones(u.dim)])).all()


def test_noise_has_the_stated_size():
    u, x, rng = FUNCTIONS["branin"], [0.3, 0.6], np.random.default_rng(0)
    gradients = np.array([u.noisy_gradient(x, rng) for _ in range(200)]) - u.gradient(x)
    values = np.array([u.noisy_value(x, rng) for _ in range(200)]) - u.value(x)
    assert np.sqrt(np.mean(gradients**2)) == pytest.approx(0.54201, rel=0.15)
    assert np.sqrt(np.mean(values**2)) == pytest.approx(0.1, rel=0.15)


def test_voter_follows_the_logistic_law():
    u, a, b, rng = FUNCTIONS["branin"], [0.12, 0.82], [0.12, 0.65], np.random.default_rng(0)
    expected = 1 / (1 + np.exp((u.value(b) - u.value(a)) / 0.1))
    assert 0.7 < expected < 0.9
    wins = np.mean([u.vote(a, b, rng) == "a" for _ in range(400)])
    assert wins == pytest.approx(expected, abs=0.06)


@pytest.mark.parametrize(
    ("x", "message"),
    [([0.5], "2 coordinates"), ([0.5, 1.5], "between 0 and 1"), ([0.5, np.nan], "between 0 and 1")],
)
def test_bad_points_are_refused(x, message):
    with pytest.raises(ValueError, match=message):
        FUNCTIONS["branin"].value(x)
