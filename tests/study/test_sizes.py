"""Large input stays right, and so do the calls that torch and BoTorch document."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from botorch.acquisition.objective import PosteriorTransform

import kpm
from kpm.feedback.offsets import thinned
from tests.study.helpers import BOX, answer, play, settings


@pytest.mark.parametrize("results", [0, 5])
def test_a_large_batch_is_distinct_and_stored(results):
    study = kpm.Study(BOX, kpm.Value(), seed=0)
    play(study, results)
    queries = study.ask(70)
    assert study.pending == queries and len(np.unique(settings(queries), axis=0)) == 70


@pytest.mark.parametrize("results", [0, 5])
def test_threads_that_ask_at_once_get_distinct_settings(results):
    study = kpm.Study(BOX, kpm.Value(), seed=0)
    play(study, results, lambda query: sum(query.params.values()))
    with ThreadPoolExecutor(8) as pool:
        queries = list(pool.map(lambda _: study.ask(), range(24)))
    assert len(np.unique(settings(queries), axis=0)) == 24


def test_a_thinned_stencil_sums_a_smooth_function_alike():
    side = np.linspace(-0.2, 0.2, 16)
    offsets = np.stack(np.meshgrid(side, side), -1).reshape(-1, 2)
    whole = kpm.Stencil(offsets, np.exp(-20 * np.square(offsets).sum(1)))
    sums = [each.weights @ np.cos(each.offsets @ [9, 4] + 1) for each in (whole, thinned(whole))]
    assert len(thinned(whole).offsets) < 64 and sums[1] == pytest.approx(sums[0], rel=2e-3)


def test_the_widest_bounds_can_be_searched_and_stored(tmp_path):
    study = kpm.Study({"x": (-9e149, 9e149)}, kpm.Gradient(), seed=0, storage=tmp_path / "s.db")
    play(study, 6, lambda query: [1 - query.params["x"] / 2e149])
    assert study.best().params["x"] == pytest.approx(2e149, rel=0.05)


def test_a_posterior_transform_is_given_the_points():
    class Recording(PosteriorTransform):
        def evaluate(self, Y, X=None):
            return Y

        def forward(self, posterior, X=None):
            seen.append(X)
            return posterior

    study, seen, x = kpm.Study(BOX, kpm.Value(), seed=0), [], torch.rand(3, 2)
    play(study, 2, answer)
    study.model.posterior(x, posterior_transform=Recording())
    assert seen[0] is x


def test_a_model_takes_its_readings_to_another_device():
    study = kpm.Study(BOX, kpm.Duel(), seed=0)
    play(study, 2)
    model = study.model.to("meta")
    assert model.datapoints.is_meta and model.readings[0].values.is_meta


@pytest.mark.skipif(torch.cuda.is_available(), reason="device 0 exists")
def test_device_zero_is_an_accelerator_and_not_the_cpu():
    with pytest.raises(ValueError, match="device 0"):
        kpm.Study(BOX, kpm.Value(), device=0)
