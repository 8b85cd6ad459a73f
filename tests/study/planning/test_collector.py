"""Results that are taken in all at once against the same taken in one by one."""

import numpy as np
import pytest

import kpm
from kpm.study.internal import core_of
from kpm.surrogates import repeats
from kpm.surrogates.collector import Collector


def test_repeats_are_merged_into_their_moments(monkeypatch):
    monkeypatch.setattr(repeats, "UNMERGED", 0)
    rng, stats = np.random.default_rng(0), repeats.RepeatStats(by_reading=False)
    at, readings = np.arange(30) % 3, rng.normal(size=(30, 2))
    readings[rng.random((30, 2)) < 0.2] = np.nan
    stats.extend([*range(30)], at[:, None, None], readings, np.ones((30, 2)), [()] * 30)
    each = readings.reshape(10, 3, 2)
    count = (~np.isnan(each)).sum(0)
    expected = np.array([count, np.nanmean(each, 0), count * np.nanvar(each, 0)])
    assert stats.moments[:3] == pytest.approx(expected)
    assert stats.results == [27, 28, 29]


def test_a_dataset_does_not_depend_on_how_the_results_arrived(monkeypatch):
    monkeypatch.setattr(repeats, "UNMERGED", 6)
    study = kpm.Study({"x": (0, 1)}, [kpm.Gradient(with_value=True), kpm.Duel()], seed=0)
    rng = np.random.default_rng(0)
    for i, x in enumerate(rng.integers(4, size=40) / 4):
        if i % 3:
            noise = None if i % 2 else 0.1
            study.add({"x": x}, (rng.normal(), [rng.normal()]), feedback="gradient", noise=noise)
        else:
            study.add({"x": x}, "ab"[i % 2], other={"x": 1}, feedback="duel", voter=f"v{i % 4}")
    with core_of(study).fitted({}) as (method, fit, situation, _):
        collector, whole = Collector(method.setup), fit.data
        singly = [collector.collect(situation.done[: n + 1]) for n in range(40)][-1]
    for name in [
        "results",
        "informative",
        "points",
        "owners",
        "values",
        "tried",
        "asked",
        "exact",
        "voters",
    ]:
        np.testing.assert_equal(getattr(singly, name), getattr(whole, name))
    for one, other in zip(singly.fields, whole.fields, strict=True):
        np.testing.assert_equal(one[4:], other[4:])
        assert str(one.rows) == str(other.rows)
