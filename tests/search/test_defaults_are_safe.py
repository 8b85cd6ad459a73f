"""Under default settings, queries and answers keep to what the limits and the failures allow."""

import numpy as np
import pytest

import kpm
from examples.benchmarks import limits

LINE = {"x": (0, 1)}


def test_nothing_is_recommended_beyond_queries_that_failed_over_a_safe_limit():
    def measure(query):
        x = query.params["x"]
        return (x, {"loss": 0.1 * x}) if x < 0.5 else (np.nan, {"loss": 5})

    loss = kpm.Limit("loss", high=0.2, safe=True)
    study = kpm.Study(LINE, kpm.Value(), constraints=loss, start={"x": 0.3}, seed=0)
    assert 0.4 < study.optimize(measure, 20, progress=False).params["x"] < 0.5
    assert sum(each.status == "failed" for each in study.history) <= 3


def test_nothing_is_recommended_toward_failures_that_gave_no_reading():
    study = kpm.Study(LINE, kpm.Value(), constraints=kpm.Limit("loss", high=0.4), seed=0)
    for _ in range(15):
        x = (query := study.ask()).params["x"]
        study.fail(query) if x > 0.6 else study.tell(query, x, readings={"loss": x / 2})
    assert 0.5 < study.best().params["x"] <= 0.6
    assert sum(each.status == "failed" for each in study.history) <= 7


@pytest.mark.parametrize("feedback", [kpm.Value(), kpm.Duel()])
@pytest.mark.parametrize("knob", [kpm.Real(0, 2, step=0.25), kpm.Integer(0, 20)], ids=str)
def test_a_safe_study_steps_to_a_neighbour_once_the_readings_leave_room(knob, feedback):
    loss, start = kpm.Limit("loss", high=0.7, safe=True), {"x": knob.high / 4}
    study, asked = kpm.Study({"x": knob}, feedback, constraints=loss, start=start, seed=0), []
    for _ in range(12):
        query = study.ask()
        shares = [point["x"] / knob.high for point in query.points]
        result = "ab"[np.argmax(shares)] if query.other else shares[0]
        study.tell(query, result, readings={"loss": shares if query.other else shares[0]})
        asked += shares
    assert 0.5 <= max(asked) <= 0.7 and study.best().params["x"] >= knob.high / 2


def test_a_safe_first_duel_has_two_sides():
    loss = kpm.Limit("loss", high=1, safe=True)
    query = kpm.Study(LINE, kpm.Duel(), constraints=loss, start={"x": 0.3}, seed=0).ask()
    assert query.params == {"x": 0.3} and 0 < abs(query.other["x"] - 0.3) < 0.03


def test_a_limit_that_spans_six_decades_is_warped():
    study = kpm.Study(LINE, kpm.Value(), constraints=kpm.Limit("stress", high=1), seed=0)
    best = study.optimize(
        lambda q: (q.params["x"], {"stress": 10 ** (6 * q.params["x"] - 3)}), 15, progress=False
    )
    assert 0.48 < best.params["x"] <= 0.5


@pytest.mark.parametrize("feedback", [kpm.Duel(), kpm.Value()])
@pytest.mark.parametrize("seed", range(2))
def test_a_local_search_of_ten_knobs_ends_better_than_its_start(feedback, seed):
    def loss(params):
        return sum((x - 0.6) ** 2 for x in params.values())

    names = [f"x{i}" for i in range(10)]
    space, start = dict.fromkeys(names, (0, 1)), dict.fromkeys(names, 0.5)
    study = kpm.Study(space, feedback, goal="local", start=start, maximize=False, seed=seed)
    for _ in range(40):
        losses = [*map(loss, (query := study.ask()).points)]
        study.tell(query, "ab"[np.argmin(losses)] if query.other else losses[0])
    assert loss(study.best().params) < 0.6 * loss(start)


def test_the_default_goal_works_outward_from_a_start():
    names = [f"x{i}" for i in range(5)]
    start = dict.fromkeys(names, 0.3)
    study = kpm.Study(dict.fromkeys(names, (0, 1)), kpm.Value(), start=start, seed=0)
    study.optimize(lambda q: -sum((x - 0.35) ** 2 for x in q.params.values()), 25, progress=False)
    assert min(each.result for each in study.observations) > -0.2  # a corner has −2.1
    assert study.best().mean > -0.002


@pytest.mark.parametrize("seed", [102, 104])
def test_a_noisy_monitor_with_a_steep_rise_does_not_trap_a_safe_study(seed):
    machine = limits.Machine(seed)
    tried, best = limits.safely(machine, seed, 24)
    assert machine.regret(best) < 0.15 and (machine.loss(tried) > 0.2).sum() <= 1
