"""A parameter that joins a running study."""

import pickle

import numpy as np
import pytest

import kpm

X, WIDER = {"x": (0, 1)}, {"x": (0, 1), "heat": (10, 40)}


def test_every_way_of_opening_it_shows_the_old_results_with_the_value(tmp_path):
    path, options = tmp_path / "s.db", {"seed": 0, "goal": "best"}
    study = kpm.Study(X, kpm.Gradient(with_value=True), start={"x": 0.5}, storage=path, **options)
    beside = kpm.Study.load(path)
    study.add({"x": 0.2}, (1, [2]), noise=(0.1, [0.3]))
    study.fail(study.ask())
    pending = study.ask()
    study.add_parameter("heat", (10, 40), 21)
    kind = kpm.Gradient(with_value=True)
    for each in (
        study,
        beside,
        kpm.Study.load(path),
        pickle.loads(pickle.dumps(study)),
        kpm.Study(WIDER, kind, start={"x": 0.5, "heat": 21}, storage=path, **options),
        kpm.Study(X, kind, start={"x": 0.5}, storage=path, **options),
    ):
        assert [o.params["heat"] for o in each.history] == [21] * 3
        assert [o.result for o in each.observations] == [[1, [2, None]]]
    study.tell(pending, (2, [1, 0.5]))
    assert set(beside.ask().params) == {"x", "heat"}
    again = kpm.Study(WIDER, kind)
    again.import_table(study.export_table())
    assert [o.result for o in again.history] == [o.result for o in study.history]


def test_hessians_grow_and_picks_do_not():
    study = kpm.Study(X, [kpm.Hessian(), kpm.Pick(3)])
    study.add({"x": 0.5}, [[-2]], feedback="hessian")
    study.add([{"x": x} for x in (0, 0.5, 1)], 2, feedback="pick")
    study.add_parameter("leaf", kpm.Choice(["green", "black"]), "black")
    study.add_parameter("heat", (10, 40), 21)
    hessian, pick = study.history
    assert hessian.result == [[-2, None], [None, None]] and pick.result == 2
    assert pick.points[2] == {"x": 1, "leaf": "black", "heat": 21}


def test_a_prior_and_the_readings_of_a_limit_grow_too():
    limit = kpm.Limit("loss", high=1, with_gradient=True)
    study = kpm.Study(X, kpm.Value(), constraints=limit, prior=lambda params: params["x"] // 0.5)
    study.add({"x": 0.5}, 1, readings={"loss": (0.5, [2])})
    study.add_parameter("heat", (10, 40), 21)
    assert study.history[0].readings == {"loss": [0.5, [2, None]]}
    assert study._core.definition.prior["points"][0]["heat"] == 21


def test_offsets_keep_their_parameters():
    space = {"n": kpm.Integer(0, 3), "x": (0, 1)}
    study = kpm.Study(space, kpm.Screen([[0, 0], [0, 0.1]]), objective=kpm.Stencil([0.0, 0.2]))
    study.add({"n": 1, "x": 0.5}, [1, 2])
    study.add_parameter("z", (0, 1), 0.5)
    definition = study._core.definition
    assert np.array_equal(definition.feedback[0].offsets, [[0, 0, 0], [0, 0.1, 0]])
    assert np.array_equal(definition.objective.offsets, [[0, 0], [0.2, 0]])
    assert "z" in study.ask().params


@pytest.mark.parametrize(
    ("name", "value", "noise", "message"),
    [
        ("x", 0.5, None, "'x' already"),
        ("z", "warm", None, "z must be a number"),
        ("status", 0.5, None, "collides"),
        ("z", 0.5, [0.1], "cannot add 'z'.*noise of gradient"),
    ],
)
def test_a_refusal_changes_nothing(name, value, noise, message):
    study = kpm.Study(X, kpm.Gradient(noise=noise))
    record = study.add({"x": 0.5}, [1])
    with pytest.raises(ValueError, match=message):
        study.add_parameter(name, (0, 1), value)
    assert study.history == [record]
