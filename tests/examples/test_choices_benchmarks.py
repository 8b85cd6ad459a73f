import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_ndtr

from examples.benchmarks import cars, choices
from kpm.problems import FUNCTIONS


def test_the_simulated_picker_of_two_is_the_simulated_voter():
    u, rng, pair = FUNCTIONS["branin"], np.random.default_rng(0), np.array([[0.5, 0.2], [0.5, 0.4]])
    share = np.mean([choices.order(u, pair, rng)[0] == 0 for _ in range(400)])
    assert share == pytest.approx(expit(-np.diff(u.value(pair)).item() / u.temperature), abs=0.07)


def test_the_logit_has_its_reference_loss():
    shown, picked = cars.read()
    log_p = cars.logit(shown[:60], picked[:60], 0.0)
    loss = -np.take_along_axis(log_p, picked[:60, cars.KNOWN :, None], -1).mean()
    assert loss == pytest.approx(0.721, abs=0.01)


def test_each_car_picked_beats_the_two_beside_it(data):
    duels, table = cars.read_duels().flatten(0, 1), pd.read_csv(data / "cars_us.csv")
    price = duels[..., list(table.columns[3:]).index("price")].numpy() * 35 + 15
    picked = table[table["choice"] == 1].sort_values("obsnum")
    assert price[::2, 0] == pytest.approx(picked["price"].to_numpy())
    assert price[:, 1].sum() == pytest.approx(table["price"].sum() - picked["price"].sum())


def test_many_noisy_votes_told_at_once_are_not_mistaken_for_detail():
    """The yardstick is a linear probit model."""
    duels = cars.read_duels().flatten(0, 1)
    train, test = duels[:6000:20], duels[6000::3]
    leads, held = ((each[:, 0] - each[:, 1]).numpy() for each in (train, test))
    weights = minimize(lambda w: w @ w / 2 - log_ndtr(leads @ w).sum(), 0 * leads[0]).x
    assert cars.kpm_loss(train, test).mean() < -log_ndtr(held @ weights).mean()
