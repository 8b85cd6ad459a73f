import numpy as np
import pytest
from scipy.special import expit

from examples.benchmarks.choices import cars, people, picks
from kpm.problems import FUNCTIONS


def test_the_simulated_picker_of_two_is_the_simulated_voter():
    u, rng, pair = FUNCTIONS["branin"], np.random.default_rng(0), np.array([[0.5, 0.2], [0.5, 0.4]])
    share = np.mean([people.order(u, pair, rng)[0] == 0 for _ in range(400)])
    assert share == pytest.approx(expit(-np.diff(u.value(pair)).item() / u.temperature), abs=0.07)


def test_the_logit_has_its_reference_loss():
    _, shown, picked = cars.read()
    log_p = cars.logit(shown[:60], picked[:60], 0.0)
    loss = -np.take_along_axis(log_p, picked[:60, cars.KNOWN :, None], -1).mean()
    assert loss == pytest.approx(0.721, abs=0.01)


def test_picks_prints_its_table(capsys):
    few = ["--seeds", "1", "--problems", "branin"]
    picks.main([*few, "--duels", "2", "--methods", "ranks"])
    assert "ranks" in capsys.readouterr().out.split("Final regret")[1]
