"""Corrections, failures with readings and voters' names, in Python."""

from math import inf, nan

import pytest

import kpm
from kpm.study import corrections, summary

LINE = {"x": (0, 1)}
LIMITS = [kpm.Limit("loss", high=0.2), kpm.Limit("heat", high=9)]


def test_only_the_last_correction_counts_and_the_rest_is_kept(tmp_path):
    study = kpm.Study(LINE, kpm.Value(noise=0), constraints=LIMITS, storage=tmp_path / "s.db")
    study.add({"x": 0.2}, 1, noise=0.5, voter="ann", readings={"loss": 0.1, "heat": 3})
    study.add({"x": 0.8}, 0)
    study.predict({"x": 0.2})
    study.correct(1, 2, readings={"loss": 0.15})
    study.correct(1, 3, noise=None, readings={"heat": None})
    first, _ = kpm.Study.load(tmp_path / "s.db").observations
    assert (first.id, first.result, first.noise, first.voter) == (1, 3, None, "ann")
    assert first.readings == {"loss": 0.15} and len(study.history) == 2
    assert study.predict({"x": 0.2}).mean == pytest.approx([3], abs=0.01)
    assert list(study.export_table()["value"]) == [3, 0]


def test_a_failure_is_corrected_to_a_result_and_back():
    study = kpm.Study(LINE, kpm.Value(), constraints=LIMITS)
    query = study.fail(study.ask(), "dump", readings={"loss": 5})
    study.add({"x": 0.5}, 2)
    assert study.correct(query, readings={"loss": 6}).note == "dump"
    assert study.correct(query, 1).note == "" and [o.id for o in study.observations] == [1, 2]
    back = study.correct(query, failed="no beam")
    assert (back.status, back.result, back.readings) == ("failed", None, {"loss": 6})
    assert [o.id for o in study.observations] == [2]


@pytest.mark.parametrize(
    ("number", "given", "message"),
    [
        (1, {"result": "x"}, "must be a number"),
        (1, {"result": None}, "correct it to failed"),
        (1, {"result": 2, "failed": "no"}, "takes no result"),
        (1, {"failed": True}, "must be text"),
        (1, {"context": {"x": 0.1}}, "unknown context 'x'"),
        (1, {"readings": {"lose": 1}}, "unknown limit"),
        (1, {"readings": 1}, "must be a dict"),
        (2, {"result": 2}, "no result to correct"),
    ],
)
def test_a_bad_correction_changes_nothing(number, given, message):
    study = kpm.Study(LINE, kpm.Value(), constraints=LIMITS)
    study.add({"x": 0.5}, 1)
    study._core.enter([{"x": 0.1}], None)
    before = study.history
    with pytest.raises(ValueError, match=message):
        study.correct(number, **given)
    assert study.history == before


def test_a_correction_is_undone_after_a_parameter_was_added():
    study = kpm.Study(LINE, kpm.Gradient())
    study.correct(study.add({"x": 0.5}, [1]), [2])
    study.add_parameter("y", (0, 1), 0.25)
    corrections.undo(study._core, 1)
    assert [(o.params["y"], o.result) for o in study.observations] == [(0.25, [1, None])]


def test_a_corrected_context_is_not_the_reports():
    study = kpm.Study({**LINE, "t": kpm.Context((0, 40))}, kpm.Value())
    study.add({"x": 0.5, "t": 35}, 1)
    assert study.correct(1, context={"t": 20}).params == {"x": 0.5, "t": 20}
    assert summary.standpoint(study._core, None)[0] == {"t": 35}


@pytest.mark.parametrize("change", ["correct", "retract"])
def test_a_changed_safe_reading_withdraws_what_is_pending_but_loses_no_result(change):
    limit = kpm.Limit("loss", high=0.2, safe=True)
    study = kpm.Study(LINE, kpm.Value(), constraints=limit, start={"x": 0.3})
    study.add({"x": 0.3}, 1, readings={"loss": 0.19})
    query = study._core.enter([{"x": 0.35}], None)
    study.correct(1, 2)
    assert len(study.pending) == 1
    study.correct(1, readings={"loss": 0.29}) if change == "correct" else study.retract(1)
    assert not study.pending
    assert study.tell(query, 3, readings={"loss": 0.3}) == study.observations[-1]


@pytest.mark.parametrize(
    ("returned", "kept", "words"),
    [
        ((nan, {"loss": 5}), {"loss": 5}, ["result is not finite"]),
        ((None, {"loss": 5}), {"loss": 5}, ["missing"]),
        ((1.5, {"loss": inf, "heat": 3}), {"heat": 3}, ["1.5", "loss read inf"]),
        ((1.5, {"loss": nan}), None, ["1.5", "loss read nan"]),
        (nan, None, ["result is not finite"]),
    ],
)
def test_a_run_keeps_the_readings_of_a_failed_query(returned, kept, words):
    study = kpm.Study(LINE, kpm.Value(), constraints=LIMITS, seed=0)
    with pytest.raises(RuntimeError, match="no result yet"):
        study.optimize(lambda query: returned, 1, progress=False)
    (failed,) = study.history
    assert (failed.status, failed.readings) == ("failed", kept)
    assert all(word in failed.note for word in words)


def test_a_name_is_one_voter_however_it_is_spelled():
    study = kpm.Study({"tea": kpm.Choice(["green", "black"])}, kpm.Duel(), seed=0)
    for name, vote in [("Ann", "a"), ("ann", "a"), (" ANN", "a"), ("bo", "b"), ("Bo", "b")]:
        study.add({"tea": "green"}, vote, other={"tea": "black"}, voter=name)
    assert [each.voter for each in study.observations] == ["Ann"] * 3 + ["bo"] * 2
    assert study.compare("green", "black", voter="aNN") == study.compare(
        "green", "black", voter="Ann"
    )
    assert study.ask(voter="BO").voter == "bo"
