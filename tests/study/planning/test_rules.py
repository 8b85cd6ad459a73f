"""Rules of planning that a whole run seldom shows."""

import numpy as np
import pytest

import kpm
from kpm.search.planner import Planner
from kpm.search.steps import within_reach


def planner_of(study):
    with study._core.fitted({}) as now:
        return Planner(*now[:3])


def test_near_reals_are_one_setting_but_neighbouring_integers_are_two():
    study = kpm.Study({"x": (0, 1000), "n": kpm.Integer(0, 1000)}, kpm.Value())
    region = planner_of(study).region
    unit_x = region.space.encode([{"x": x, "n": n} for x, n in [(5, 5), (6, 5), (5, 6), (99, 5)]])
    assert region.same(unit_x[:1], unit_x).tolist() == [[True, True, False, False]]


def test_a_step_stops_short_of_where_queries_have_failed():
    def step(failures):
        study = kpm.Study({"x": (0, 1)}, kpm.Value(), max_step={"x": 0.2}, seed=0)
        for _ in range(failures):
            study.fail(study._core.enter([{"x": 0.5}], "value"))
        study.add({"x": 0.3}, 1.0)
        planner, target = planner_of(study), np.array([[0.9]])
        standing = planner.situation.standing
        return within_reach(planner.region, standing, "value", target, planner.rng).item()

    assert step(failures=0) == pytest.approx(0.5)
    assert 0.3 < step(failures=1) < 0.4  # nearer to what worked than to what failed
