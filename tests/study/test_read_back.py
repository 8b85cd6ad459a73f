"""Knobs that are not quite where they were set."""

import pytest

import kpm


def test_a_read_back_is_recorded_and_the_next_step_counts_from_the_set_point(tmp_path):
    options = {"max_step": {"x": 0.05}, "start": {"x": 0.5, "y": 0.5}, "seed": 0}
    study = kpm.Study({"x": (0, 1), "y": (0, 1)}, kpm.Gradient(), storage=tmp_path / "s", **options)
    study.tell(study.ask(), [1, 0], params={"x": 0.9})
    study = kpm.Study.load(tmp_path / "s")
    record = study.correct(1, [2, 0])
    assert record.params == {"x": 0.9, "y": 0.5} and record.asked == [options["start"]]
    assert abs(study.ask().params["x"] - 0.5) <= 0.05 + 1e-9


def test_edited_params_and_a_wrong_read_back_are_refused():
    study = kpm.Study({"x": (0, 1)}, kpm.Value())
    query = study.ask()
    query.params["x"] += 0.01
    with pytest.raises(ValueError, match="params="):
        study.tell(query, 1.0)
    with pytest.raises(ValueError, match="'z'"):
        study.tell(query, 1.0, params={"z": 0})
    assert study.tell(query, 1.0, params=query.params).params == query.params
