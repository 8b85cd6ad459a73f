"""Gaps, gains and IDS distributions against values from dense algebra and a cone solver."""

from functools import cache

import numpy as np
import pytest
import torch

from kpm.acquisition import IDS, estimates, gaps, ids_distribution
from kpm.acquisition.kernel_belief import Actions, KernelBelief
from kpm.acquisition.measurements import Measurement
from kpm.models import Gaussian
from tests.conftest import reference
from tests.references import functional_of, model_of, operator_of, tensor

CASES = {case["title"]: case for case in reference("posteriors")}
cases = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@cache
def belief_of(title):
    case = CASES[title]
    actions = []
    for i, action in enumerate(case["actions"]):
        rows = operator_of(action["operator"]) * torch.ones(1, 1) if action["operator"] else None
        reads = [Measurement(rows, Gaussian(action["noise_variance"]))] if rows else []
        reward, x = functional_of(action["reward"]), torch.zeros(1, 1, 1)
        actions.append(Actions(torch.tensor([[i]]), x, lambda _, r=reward: r, lambda _, r=reads: r))
    rewards = operator_of([action["reward"] for action in case["actions"]])
    return KernelBelief(model_of(case), rewards, actions)


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def decide(case, **options):
    policy = IDS(delta=case["delta"], **options)
    return policy.decide(belief_of(case["title"]), np.random.default_rng(0))


@cases
def test_gaps(case, monkeypatch):
    monkeypatch.setattr(estimates, "SAMPLES", 200_000)
    for gap, tolerance in [("confidence", 1e-7), ("relaxed", 1e-7), ("posterior", 0.01)]:
        assert decide(case, gap=gap).gap == pytest.approx(case[f"{gap}_gap"], abs=tolerance)


@cases
def test_radius_plausible_set_and_direction(case):
    belief = belief_of(case["title"])
    radius = gaps.confidence_radius(belief.contenders.log_det(), case["delta"], 1)
    assert radius == pytest.approx(case["root_beta"], abs=1e-7)
    assert (
        gaps.plausible(belief.contenders.mean, belief.contenders.difference_std(), radius).tolist()
        == case["plausible"]
    )
    plus, minus, _ = IDS(gap="confidence")._estimate(belief, None).directions()
    assert {plus.item(), minus.item()} == set(case["direction"])


@cases
@pytest.mark.parametrize("information", ["full", "directed"])
def test_gains_and_their_distributions(case, information):
    p, gap, gain = decide(case, gap="confidence", information=information)
    expected = case[f"ids_{information}"]
    assert gain == pytest.approx(case[f"{information}_information"], abs=1e-7)
    assert (p @ gap) ** 2 / (p @ gain) == pytest.approx(expected["ratio"], rel=1e-6)
    moments = np.array([gap, gain])  # equal actions may share their probability in any way
    assert moments @ p == pytest.approx(moments @ expected["distribution"], abs=1e-4)


@pytest.mark.parametrize("case", [c for c in reference("mixtures") if len(c["gap"]) == 1])
def test_mixtures(case):
    p = ids_distribution(case["gap"][0], case["information"][0])
    assert p == pytest.approx(case["distribution"][0], abs=1e-4)


@cases
def test_the_cap_bounds_the_gaps(case):
    expected = tensor(case["confidence_gap"]).clamp_max(1).numpy()
    assert decide(case, gap="confidence", cap=1).gap == pytest.approx(expected)
