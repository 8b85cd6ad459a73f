import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_ndtr, softmax

from examples.benchmarks import cars, choices
from kpm.problems import FUNCTIONS


def test_the_simulated_picker_of_two_is_the_simulated_voter():
    u, rng, pair = FUNCTIONS["branin"], np.random.default_rng(0), np.array([[0.5, 0.2], [0.5, 0.4]])
    share = np.mean([choices.order(u, pair, rng)[0] == 0 for _ in range(400)])
    assert share == pytest.approx(expit(-np.diff(u.value(pair)).item() / u.temperature), abs=0.07)


def test_the_logit_finds_the_chances_by_which_the_picks_were_made(survey):
    shown, picked = cars.read()
    true = softmax(35 * shown[:, cars.KNOWN :] @ [-0.1, 0.05, -0.03, 0], -1)
    assert abs(np.exp(cars.logit(shown, picked, 0.0)) - true).mean() < 0.03


def test_each_car_picked_beats_the_two_beside_it(survey):
    duels, table = cars.read_duels().flatten(0, 1), pd.read_csv(survey)
    price = duels[..., list(table.columns[3:]).index("price")].numpy() * 35 + 15
    picked = table[table["choice"] == 1].sort_values("obsnum")
    assert price[::2, 0] == pytest.approx(picked["price"].to_numpy())
    assert price[:, 1].sum() == pytest.approx(table["price"].sum() - picked["price"].sum())


def test_many_noisy_votes_told_at_once_are_not_mistaken_for_detail(survey):
    """The yardstick is a linear probit model, which is nearly how these picks were made."""
    duels = cars.read_duels().flatten(0, 1)
    train, test = duels[:1200:4], duels[1200:]
    leads, held = ((each[:, 0] - each[:, 1]).numpy() for each in (train, test))
    weights = minimize(lambda w: w @ w / 2 - log_ndtr(leads @ w).sum(), 0 * leads[0]).x
    assert cars.kpm_loss(train, test).mean() < 0.03 - log_ndtr(held @ weights).mean()
