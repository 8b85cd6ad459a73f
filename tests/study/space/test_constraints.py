import numpy as np
import pytest

import kpm
from tests.study.helpers import BOX, answer, play, settings


def everything(study, rounds, evaluate=answer, **options):
    """The settings of some rounds, a batch and the recommendation."""
    queries = play(study, rounds, evaluate, **options) + study.ask(3, **options)
    best = study.best(**options)
    return [*(point for query in queries for point in query.points), best.tried, best.params]


@pytest.mark.parametrize("kind", [kpm.Gradient(), kpm.Duel()])
def test_linear_limits_and_a_function_hold_for_every_query(kind):
    constraints = [kpm.Linear({"x": 1, "y": 2}, upper=1), lambda p: p["x"] > p["y"] ** 2 / 2]
    points = everything(kpm.Study(BOX, kind, constraints=constraints, seed=0), 10)
    assert all(p["x"] + 2 * p["y"] <= 1 and p["x"] > p["y"] ** 2 / 2 for p in points)
    if kind.name == "gradient":  # the foot of the perpendicular from (0.3, 0.6)
        assert points[-1] == pytest.approx({"x": 0.2, "y": 0.4}, abs=0.05)


@pytest.mark.parametrize(
    "share",
    [kpm.Real(0, 100), kpm.Integer(0, 100), kpm.Real(0, 100, step=0.1), kpm.Real(1, 100, log=True)],
)
def test_a_mixture_adds_up(share):
    space = dict.fromkeys("abcdefgh", share)
    constraints = [kpm.Linear(dict.fromkeys(space, 1), 100, 100), kpm.Linear({"a": 1, "b": -1}, 5)]
    study = kpm.Study(space, kpm.Value(), constraints=constraints, seed=0)
    x = np.array([[*p.values()] for p in everything(study, 10, lambda q: q.params["c"])])
    np.testing.assert_allclose(x.sum(1), 100, atol=1e-6)
    assert (x[:, 0] - x[:, 1]).min() >= 5 - 1e-6 and x.min() >= share.low
    assert len(np.unique(x[-5:-2], axis=0)) == 3
    if share.step:
        np.testing.assert_allclose(x / share.step, np.rint(x / share.step), atol=1e-9)


def test_a_stepped_sum_may_lie_on_its_limit():
    space = dict.fromkeys("xy", kpm.Real(0.1, 0.2, step=0.1))
    study = kpm.Study(space, kpm.Value(), constraints=kpm.Linear({"x": 1, "y": 1}, upper=0.3))
    assert sorted(settings(study.ask(3)).tolist()) == [[0.1, 0.1], [0.1, 0.2], [0.2, 0.1]]


def test_a_limit_may_depend_on_the_context():
    space = {"x": (0, 1), "y": kpm.Context((0, 1))}
    study = kpm.Study(space, kpm.Value(), constraints=kpm.Linear({"x": 1, "y": 1}, upper=1.25))
    for y in (0.5, 1.125):
        assert all(
            p["x"] <= 1.25 - y == 1.25 - p["y"] for p in everything(study, 4, context={"y": y})
        )


@pytest.mark.parametrize("constraint", [kpm.Linear({"x": 1, "y": 1}, 3), lambda _: False])
def test_impossible_constraints_are_named(constraint):
    study = kpm.Study(BOX, kpm.Value(), constraints=constraint)
    with pytest.raises(ValueError, match="no setting that meets the constraints"):
        study.ask()
    assert not study.history


@pytest.mark.parametrize(
    ("kind", "rounds"), [(kpm.Gradient(), 12), (kpm.Value(), 20), (kpm.Duel(), 20)]
)
def test_a_machine_walks_to_the_optimum_and_is_reopened_halfway(kind, rounds, tmp_path):
    def measure(query):
        miss = [point["x"] - 0.9 for point in query.points]
        nearer = "ab"[abs(miss[0]) > abs(miss[-1])]
        return {"gradient": [-2 * miss[0]], "value": -(miss[0] ** 2), "duel": nearer}[kind.name]

    options = {"max_step": {"x": 0.05}, "start": {"x": 0.1}, "storage": tmp_path / "s.db"}
    queries = play(kpm.Study({"x": (0, 1.3)}, kind, seed=0, **options), rounds, measure)
    study = kpm.Study.load(tmp_path / "s.db")
    path = settings(queries + play(study, rounds, measure) + study.ask(3)).ravel()
    assert path[0] == 0.1
    assert np.abs(np.diff(path)).max() <= 0.05
    assert np.abs(path - 0.9).min() < 0.15


def test_duels_walk_a_grid_without_meeting_themselves():
    options = {"space": {"n": kpm.Integer(0, 12)}, "feedback": kpm.Duel(), "start": {"n": 0}}
    with pytest.raises(ValueError, match="must span two steps of n"):
        kpm.Study(**options, max_step={"n": 1})
    study = kpm.Study(**options, max_step={"n": 2}, seed=0)
    pairs = settings(play(study, 12, lambda q: "a" if q.params["n"] > q.other["n"] else "b"))
    assert np.ptp(np.hstack([pairs[1:], pairs[:-1]]), axis=1).max() <= 2
    assert np.ptp(pairs, axis=1).all() and pairs.max() >= 4


def test_duels_stay_apart_when_a_sum_and_failures_leave_little_room():
    study = kpm.Study(
        {"x": kpm.Real(0, 1, step=0.05), "y": (0, 1)},
        kpm.Duel(),
        constraints=kpm.Linear({"x": 1, "y": 1}, 1, 1),
        max_step={"x": 0.1},
        seed=0,
    )
    for i in range(12):
        query = study.ask()
        assert query.params != query.other
        study.fail(query) if i % 3 == 1 else study.tell(query, answer(query))
    assert np.abs(np.diff(settings(study.history).ravel()[::2])).max() <= 0.1 + 1e-12


def walker(**options):
    study = kpm.Study(BOX, kpm.Gradient(), max_step={"x": 0.05}, seed=0, **options)
    for x in (0.2, 0.5, 0.4):
        study.add({"x": x, "y": 0.5}, [-2 * (x - 0.3), 0.2])
    return study


def test_old_results_do_not_move_the_machine_from_its_start():
    assert walker(start={"x": 0.9, "y": 0.5}).ask().params["x"] == pytest.approx(0.9, abs=0.05)


def test_a_result_added_along_the_way_does_move_it():
    study = walker(start={"x": 0.9, "y": 0.5})
    play(study, 1)
    study.add({"x": 0.0, "y": 0.5}, [0.6, 0.2])
    assert study.ask().params["x"] <= 0.05


def test_a_dropped_query_may_not_have_been_set_but_a_retracted_result_was():
    study = walker(start={"x": 0.9, "y": 0.5})
    for n in (1, 1, 3):
        for query in study.ask(n):
            study.retract(query)
    queries = play(study, 3)
    assert queries[0].params["x"] >= 0.85
    for query in queries:
        study.retract(query)
    assert study.ask().params["x"] == pytest.approx(queries[-1].params["x"], abs=0.05)


def test_steps_hold_on_every_scale_and_beside_a_constraint():
    space = {
        "x": kpm.Real(0.01, 1, log=True),
        "y": kpm.Real(0, 1, step=0.1),
        "n": kpm.Integer(0, 9),
    }
    study = kpm.Study(
        space,
        kpm.Value(),
        constraints=kpm.Linear({"x": 1, "y": 1}, upper=0.8),
        max_step={"x": 0.02, "y": 0.1, "n": 2},
        seed=0,
    )
    path = settings(play(study, 12) + study.ask(3))
    assert (np.abs(np.diff(path, axis=0)) <= [0.02, 0.1 + 1e-12, 2]).all()
    assert path[:, :2].sum(1).max() <= 0.8
    assert np.ptp(path, axis=0).all()


def test_a_machine_stranded_by_new_bounds_is_not_sent_jumping():
    study = walker()
    study.set_bounds({"x": (0.8, 1)})
    with pytest.raises(ValueError, match=r"x = 0\.4, is more than max_step outside"):
        study.ask()
