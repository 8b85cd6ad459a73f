"""Limits, priors, local goals, fixed and periodic parameters, each with one of the others."""

import numpy as np
import pytest

import kpm
from tests.study.helpers import play

LINE = {"x": (0, 1)}
SAFE = kpm.Limit("loss", high=0.6, noise=0.01, safe=True)


def rise(study, rounds):
    """The objective and the limit are both the first parameter."""
    asked = []
    for _ in range(rounds):
        query = study.ask()
        asked.append(next(iter(query.params.values())))
        study.tell(query, asked[-1], readings={"loss": asked[-1]})
    return asked


def peaks(query):
    """A low peak at 0.15, and a high one at 0.7."""
    offsets, widths = query.params["x"] - np.array([0.15, 0.7]), np.array([0.01, 0.06])
    heights = np.array([1, 3]) * np.exp(-(offsets**2) / widths)
    return heights.sum(), [(-2 * offsets / widths * heights).sum()]


def local(feedback=None):
    feedback = feedback or kpm.Gradient(with_value=True)
    return kpm.Study(LINE, feedback, goal="local", start={"x": 0.1}, seed=0)


def bowl(params):
    return -((params["x"] - 0.8) ** 2)


@pytest.mark.parametrize("noise", [0, None])
def test_a_reading_on_the_limit_is_within_it_and_a_ranking_agrees(noise):
    limit = kpm.Limit("count", high=3, noise=noise)
    study = kpm.Study({"n": kpm.Integer(0, 5)}, kpm.Value(noise=0), constraints=limit, seed=0)
    for n in range(6):
        study.add({"n": n}, n, readings={"count": n})
    table = study.ranking()
    assert study.best().params == {"n": 3} and list(table.index) == [3, 2, 1, 0]
    assert table["p_best"][3] > 0.99


def test_a_limit_that_is_a_flag_is_not_interpolated():
    study = kpm.Study(LINE, kpm.Value(), constraints=kpm.Limit("trip", high=0.5), seed=0)
    for x in (0.5, 0.83, 0.11, 0.68, 0.98, 0.597, 0.9, 0.34, 0.643):
        study.add({"x": x}, bowl({"x": x}), readings={"trip": float(x > 0.6)})
    assert 0.55 < study.best().params["x"] < 0.603


def test_a_start_that_passes_a_safe_limit_is_not_asked_again():
    study = kpm.Study(LINE, kpm.Value(), constraints=SAFE, start={"x": 0.9}, seed=0)
    rise(study, 1)
    with pytest.raises(ValueError, match="start is beyond the safe limit 'loss'"):
        study.ask()
    study.add({"x": 0.2}, 0.2, readings={"loss": 0.2})
    assert study.ask().params["x"] < 0.4


def test_a_safe_study_keeps_to_max_step_and_to_what_new_bounds_leave_safe():
    options = {"constraints": SAFE, "start": {"x": 0.2}, "max_step": {"x": 0.05}, "seed": 0}
    study = kpm.Study(LINE, kpm.Value(), **options)
    rise(study, 2)
    study.set_position({"x": 0.58})
    assert 0.53 <= rise(study, 1)[0] < 0.54
    study.set_bounds({"x": (0.8, 1)})
    with pytest.raises(ValueError, match="no setting within the bounds"):
        study.ask()


def test_a_safe_study_moves_a_notch_at_a_time_and_names_what_it_dare_not_change():
    space = {"x": kpm.Real(0, 1, step=0.1), "mode": kpm.Choice(["a", "b"])}
    study = kpm.Study(space, kpm.Value(), constraints=SAFE, seed=0, goal="best")
    for x in (0, 0.1, 0.2, 0.3):
        study.add({"x": x, "mode": "a"}, x, readings={"loss": x})
    assert 0.4 <= max(rise(study, 2)) <= 0.6
    assert "Only one value of 'mode'" in study.best().note


@pytest.mark.parametrize("mishap", ["batch", "retract", "fail"])
def test_a_local_search_keeps_to_the_basin_of_its_start(mishap):
    study = local()
    for query in study.ask(3 if mishap == "batch" else 1):
        study.tell(query, peaks(query)) if mishap == "batch" else getattr(study, mishap)(query)
    play(study, 4, peaks)
    assert study.best().params["x"] == pytest.approx(0.152, abs=0.01)


def test_a_local_search_goes_on_within_new_bounds():
    play(study := local(), 3, peaks)
    study.set_bounds({"x": (0.4, 1)})
    play(study, 7, peaks)
    assert study.best().params["x"] == pytest.approx(0.7, abs=0.01)


def test_a_local_search_says_when_it_has_not_been_at_its_start():
    study = local()
    study.add({"x": 0.8}, (2.5, [-8.0]))
    assert "No result is near the start" in study.best().note


def test_a_local_search_takes_duels():
    first, second = play(local(kpm.Duel()), 2, lambda query: "a")
    assert first.params == {"x": 0.1} and 0 < abs(first.other["x"] - 0.1) <= 0.1
    assert max(point["x"] for point in second.points) < 0.5


def test_a_local_search_answers_for_each_voter_anywhere():
    study = local(kpm.Duel())
    for voter in "ab":
        study.add({"x": 0.1}, voter, other={"x": 0.15}, voter=voter)
    assert study.predict({"x": 1}, voter="a").std[0] > 0


def test_best_keeps_to_a_parameter_that_was_fixed_later():
    study = kpm.Study({"x": (0, 1), "y": (0, 1)}, kpm.Value(noise=0), seed=0)
    for x, y in [(0.8, 0.5), (0.5, 0.2), (0.6, 0.9)]:
        study.add({"x": x, "y": y}, bowl({"x": x}))
    study.set_bounds({"x": (0.1, 0.1)})
    best = study.best()
    assert best.params["x"] == 0.1 and best.tried is None and "extrapolates" in best.note


def test_only_allowed_settings_are_recommended_or_use_a_space_up():
    study = kpm.Study({"x": kpm.Real(0, 1, step=0.5)}, kpm.Value(noise=0), seed=0)
    for x in (0.1, 0.2, 0.3):
        study.add({"x": x}, x)
    assert study.best().params == {"x": 0.5} and "used up" not in study.best().note
    few = kpm.Linear({"n": 1}, upper=1)
    study = kpm.Study({"n": kpm.Integer(0, 3)}, kpm.Value(noise=0), constraints=few, seed=0)
    study.add({"n": 0}, 0), study.add({"n": 1}, 1)
    assert "all 2 settings have been tried" in study.best().note


def test_a_context_beyond_all_that_were_seen_is_noted():
    study = kpm.Study({**LINE, "load": kpm.Context((0, 1))}, kpm.Value(), seed=0)
    for i, x in enumerate(np.linspace(0, 1, 6)):
        study.add({"x": x, "load": i % 2 / 3}, bowl({"x": x}))
    assert "'load'" not in study.best(context={"load": 0.2}).note
    assert "no result has a 'load' near" in study.best(context={"load": 0.9}).note


def test_limited_steps_go_the_short_way_round_a_period():
    space, limits = {"a": kpm.Real(0, 360, periodic=True)}, {"max_step": {"a": 20}}
    study = kpm.Study(space, kpm.Value(), start={"a": 340}, seed=0, **limits)
    asked = play(study, 5, lambda query: np.cos(np.radians(query.params["a"] - 30)))
    angles = np.unwrap([query.params["a"] for query in asked], period=360)
    assert np.abs(np.diff(angles)).max() <= 20 and angles.max() > 375


def test_a_prior_holds_at_any_time():
    study = kpm.Study({**LINE, "t": kpm.Clock()}, kpm.Value(), prior=bowl, seed=0)
    for i, x in enumerate((0.7, 0.8, 0.9)):
        study.add({"x": x, "t": 1.7e9 + 60 * i}, bowl({"x": x}))
    assert study.predict({"x": 0, "t": 1.7e9 + 200}).mean == pytest.approx([-0.64], abs=0.05)


def test_a_simulation_is_run_once_and_only_where_it_is_allowed(tmp_path):
    calls, left = [], kpm.Linear({"x": 1}, upper=0.5)
    options = {"constraints": left, "prior": lambda params: calls.append(params) or bowl(params)}
    kpm.Study(LINE, kpm.Value(), storage=tmp_path / "a.db", **options)
    assert (count := len(calls)) and max(params["x"] for params in calls) <= 0.5
    kpm.Study(LINE, kpm.Value(), storage=tmp_path / "a.db", **options)
    assert len(calls) == count
    kpm.Study(LINE, kpm.Value(), storage=tmp_path / "b.db", constraints=left)
    with pytest.raises(ValueError, match="has no prior"):
        kpm.Study(LINE, kpm.Value(), storage=tmp_path / "b.db", **options)


def test_a_change_under_which_nothing_could_be_asked_is_refused():
    screen = kpm.Screen(np.linspace(-1, 1, 41), calibration=0.3)
    study = kpm.Study(LINE, [kpm.Value(), screen], seed=0)
    with pytest.raises(ValueError, match="cannot add 'n'"):
        study.add_parameter("n", kpm.Integer(0, 1), 0)
    assert list(study.ask().params) == ["x"]


def test_new_bounds_may_shift_a_period_but_not_change_it():
    study = kpm.Study({"a": kpm.Real(0, 360, periodic=True)}, kpm.Value())
    study.set_bounds({"a": (-180, 180)})
    with pytest.raises(ValueError, match="one period of 360"):
        study.set_bounds({"a": (0, 90)})


def test_a_limit_too_steep_to_model_gives_way_to_its_readings():
    study = kpm.Study(LINE, kpm.Value(), constraints=kpm.Limit("stress", high=1), seed=0)
    for x in (0.5, 0.83, 0, 0.63, 1, 0.87, 0.9, 0.91):
        study.add({"x": x}, x, readings={"stress": np.exp(40 * (x - 0.6))})
    assert study.best().params["x"] == 0.5


def test_a_result_at_another_value_of_a_fixed_parameter_is_named():
    study = kpm.Study({**LINE, "heat": (2, 2)}, kpm.Value(), seed=0)
    study.add({"x": 0.2, "heat": 2}, 1.0), study.add({"x": 0.9, "heat": 50}, 7.0)
    best = study.best()
    assert best.params["heat"] == 2 and "Query 2 counts as if 'heat'" in best.note


def test_a_local_search_backs_off_from_failures_and_knows_when_it_is_under_way():
    options = {"goal": "local", "start": {"x": 0.1}, "seed": 0}
    study = kpm.Study(LINE, kpm.Gradient(), **options)
    for _ in range(8):
        x = (query := study.ask()).params["x"]
        study.fail(query) if x > 0.5 else study.tell(query, [1.6 - 2 * x])
    assert study.best().tried["x"] > 0.45 and study.best().params["x"] < 0.52
    slow = kpm.Study(LINE, kpm.Gradient(), max_step={"x": 0.05}, **options)
    play(slow, 3, lambda query: [1.6 - 2 * query.params["x"]])
    assert slow.best().regret > -bowl(slow.best().params) / 3


def test_many_votes_on_few_options_are_not_too_few():
    study = kpm.Study({"tea": kpm.Choice(["green", "black"])}, kpm.Duel(), seed=0)
    for winner in "aaab" * 3:
        study.add({"tea": "green"}, winner, other={"tea": "black"})
    assert study.best().note == ""
