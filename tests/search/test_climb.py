"""The climber, against brute force."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import kpm
from kpm.search import candidates
from kpm.search.climb import maximise
from kpm.study.internal import core_of
from kpm.surrogates import GP
from kpm.surrogates.trust import TrustRegion

SQUARE = {"x": (0, 1), "y": (0, 1)}
GRID = np.stack(np.meshgrid(*[np.linspace(0, 1, 161)] * 2), -1).reshape(-1, 2)
START, METRIC = np.array([0.3, 0.35]), np.array([[2.0, 0.5], [0.0, 0.5]])


def fitted(constraints=()):
    """A model of a tilted hill whose peak is beyond a wall, and the region of an answer."""
    study = kpm.Study(SQUARE, kpm.Value(noise=0), model=GP(), constraints=list(constraints))
    for x, y in np.random.default_rng(0).random((30, 2)):
        readings = {"load": x * x + y} if any(type(c) is kpm.Limit for c in constraints) else None
        study.add({"x": x, "y": y}, -((x - 1.2) ** 2) - 2 * (y - x / 2) ** 2, readings=readings)
    with core_of(study).fitted({}) as now:
        return now.fit, now.answers().region


@pytest.mark.parametrize("metric", [None, METRIC])
@pytest.mark.parametrize("radius", [0.15, 5.0])
@torch.no_grad()
def test_the_peak_is_the_best_of_a_grid_within_the_trust_region(metric, radius):
    model, region = fitted()
    heights, trust = model.mean(GRID), TrustRegion(region.space, START, metric, radius, radius)
    model.data, model.metric = replace(model.data, trust=trust), metric
    (peak,) = maximise(model, region, region.limits, START, 60)
    assert trust.distance(peak) <= radius + 1e-9 and peak.max() <= 1 + 1e-9
    assert model.mean(peak[None]) > heights[trust.distance(GRID) <= radius].max() - 1e-3


@torch.no_grad()
def test_under_a_limit_one_peak_is_on_its_edge_and_one_is_within_it():
    model, region = fitted([kpm.Limit("load", high=0.9, noise=0.01)])
    (side,), peaks = region.limits.sides, maximise(model, region, region.limits, START, 60)
    excess, std = side.excess(peaks)
    assert excess / std == pytest.approx([-2, 0], abs=0.1)
    assert model.mean(peaks)[1] > model.mean(GRID[side.excess(GRID)[0] <= 0]).max() - 1e-3


@torch.no_grad()
def test_a_round_has_an_incumbent_that_beats_every_setting_tried():
    model, region = fitted()
    x = candidates.pool(model, replace(region, answering=False), np.random.default_rng(0))
    tried, best = model.mean(model.data.tried).max(), model.mean(GRID).max()
    assert model.mean(x[:1]) > (tried + best) / 2
