"""What a table means to a study: columns, round trips, and rows that it has already."""

import csv
import subprocess
import sys
from contextlib import suppress

import numpy as np
import openpyxl
import pandas as pd
import pytest

import kpm
from kpm.study.tables import transfer
from tests.conftest import ROOT

SPACE = {"x": (0, 1), "y": (-5, 5)}
NAMES = ["=1+1", "-2", "'=x", "@a", "a;+b", 'say "hi", then\nleave', "NA", "007", " é ", 3, 0.5]


def frame(text):
    header, *rows = (line.split(",") for line in text.split())
    return pd.DataFrame(rows, columns=header)


def results(study):
    return [(o.feedback, o.result) for o in study.history]


def leave_pending(study, params, feedback=None):
    return study._core.enter([params], feedback)


def mixed_study():
    space = {**SPACE, "n": kpm.Integer(1, 9), "=c": kpm.Choice(NAMES), "t": kpm.Context((0, 24))}
    kinds = [kpm.Value(), kpm.Value(name="+rough"), kpm.Gradient(with_value=True), kpm.Duel()]
    return kpm.Study(space, [*kinds, kpm.Hessian(with_value=True), kpm.Silent()])


@pytest.fixture
def mixed():
    study, rng = mixed_study(), np.random.default_rng(0)
    settings = (
        {"x": rng.random(), "y": rng.normal(), "n": 2, "=c": name, "t": 7.5} for name in NAMES * 2
    )
    late = leave_pending(study, next(settings), "value")
    study.add(next(settings), -1 / 3, feedback="+rough")
    study.add(next(settings), (None, [1e-300, None]), feedback="gradient")
    study.add(next(settings), "tie", other=next(settings), feedback="duel")
    study.add(next(settings), (1, [[0.1 + 0.2, None], [2, 3]]), feedback="hessian")
    study.add(next(settings), feedback="silent")
    study.fail(leave_pending(study, next(settings), "gradient"), "=SUM(A1) went wrong")
    study.retract(study.add(next(settings), 0.0, feedback="value"))
    study.retract(leave_pending(study, next(settings), "value"))
    leave_pending(study, next(settings), "silent")
    study.tell(late, 0.1 + 0.2)
    return study


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.xlsx", None])
def test_an_export_imports_back_unchanged(mixed, tmp_path, name):
    exported, copy = mixed.export_table(name and tmp_path / name), mixed_study()
    table = tmp_path / name if name else exported
    assert copy.import_table(table) == kpm.Imported(done=6, failed=1, pending=1, retracted=2)
    assert copy.history == mixed.history
    assert copy.observations == mixed.observations
    assert mixed.import_table(table) == copy.import_table(table) == kpm.Imported(skipped=10)


def test_exported_text_is_no_formula(mixed, tmp_path):
    mixed.export_table(tmp_path / "t.xlsx")
    mixed.export_table(tmp_path / "t.csv")
    cells = [cell for row in openpyxl.load_workbook(tmp_path / "t.xlsx").active for cell in row]
    assert {cell.data_type for cell in cells} == {"s", "n"}
    assert {"=1+1", "=c", -1 / 3} <= {cell.value for cell in cells}
    with open(tmp_path / "t.csv", encoding="utf-8-sig", newline="") as file:
        parts = [part for row in csv.reader(file) for cell in row for part in cell.split(";")]
    signed = [float(part) for part in parts if part.strip().startswith(tuple("=+-@"))]
    assert -1 / 3 in signed


def test_a_large_screen_fits_in_csv_and_is_refused_by_a_workbook(tmp_path):
    def make():
        offsets = np.linspace(-1, 1, 10_000)
        return kpm.Study({"x": (0, 1)}, kpm.Screen(offsets, invasive=False))

    study, copy, limit = make(), make(), csv.field_size_limit()
    study.add({"x": 0.5}, np.random.default_rng(0).random(10_000))
    study.export_table(tmp_path / "t.csv")
    copy.import_table(tmp_path / "t.csv")
    assert copy.history == study.history and csv.field_size_limit() == limit
    with pytest.raises(ValueError, match=r"row 2, column 'result'.*export to \.csv"):
        study.export_table(tmp_path / "t.xlsx")
    assert [file.name for file in tmp_path.iterdir()] == ["t.csv"]


def test_a_blank_is_missing_and_never_zero():
    study = kpm.Study({**SPACE, "t": (0, 1)}, kpm.Gradient(with_value=True))
    imported = study.import_table(frame("x,y,t,d_x,d_y,d_tt 0,1,0,2,,5 1,2,1,0,3,5 1,1,1,,,5"))
    assert imported == kpm.Imported(done=2, failed=1, ignored=["d_tt"])
    assert [o.result for o in study.history] == [
        [None, [2, None, None]],
        [None, [0, 3, None]],
        None,
    ]


def test_blank_readings_of_a_scan_are_failures_that_are_avoided(tmp_path):
    space = {"FocusingSolenoid": (6.05, 9.07), "MatchingSolenoid": (1, 2.5)}
    study = kpm.Study(space, kpm.Value(), maximize=False, seed=0)
    x, y = np.mgrid[6.05:9.07:6j, 1:2.5:6j].reshape(2, -1).repeat(2, 1)
    emittance = 1e-7 * (12 - x + y + np.random.default_rng(0).normal(0, 0.1, 72))
    scan = pd.DataFrame(dict(zip(space, (x, y), strict=True)))
    scan["EMIT"] = np.where(x < 8, emittance, np.nan)  # it falls toward where the beam is lost
    scan.to_csv(tmp_path / "scan.csv", index=False)
    imported = study.import_table(tmp_path / "scan.csv", rename={"EMIT": "value"})
    assert (imported.done, imported.failed) == (48, 24)
    assert [o.result for o in study.observations] == pytest.approx(
        scan.EMIT.dropna().tolist(), rel=1e-9, abs=0
    )
    worked = scan.groupby(list(space)).EMIT.count()
    offsets = worked.index.to_frame() - pd.Series(study.ask().params)
    assert worked.iloc[(offsets / [3.02, 1.5]).pow(2).sum(axis=1).argmin()] > 0


def test_the_filled_cells_tell_the_kind():
    study = kpm.Study(SPACE, [kpm.Value(), kpm.Gradient(["x"]), kpm.Duel()])
    study.import_table(
        frame(
            "x,y,value,d_x,a_x,a_y,b_x,b_y,winner 0,0,1,,,,,, 0,0,,2,,,,, 0,1,3,4,,,,, "
            ",,,,0,0,1,1,B ,,,,0,0,1,1,"
        )
    )
    assert results(study) == [
        *[("value", 1), ("gradient", [2]), ("value", 3), ("gradient", [4])],
        *[("duel", "b"), ("duel", None)],
    ]


def test_kinds_with_the_same_columns_must_be_named():
    study = kpm.Study(SPACE, [kpm.Value(name="fine"), kpm.Value(name="rough")])
    table = frame("x,y,value,feedback 0,0,1,Fine 0,1,2,")
    with pytest.raises(ValueError, match=r"row 1: .*\['fine', 'rough'\]"):
        study.import_table(table)
    study.import_table(table, feedback="rough")
    assert results(study) == [("fine", 1), ("rough", 2)]


def test_one_column_is_the_context_of_both_sides():
    study = kpm.Study({"x": (0, 1), "hour": kpm.Context((0, 24))}, kpm.Duel())
    study.import_table(frame("a_x,b_x,hour,winner 0,1,9,a").set_index("hour"))
    assert study.history[0].points == [{"x": 0, "hour": 9}, {"x": 1, "hour": 9}]


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ("0,oops,1,", "row 1, column 'Y': y must be a number, not 'oops'"),
        ("0,,1,", "row 1, column 'Y': y is blank"),
        ("0,1,inf,", "row 1, column 'value': value must be finite"),
        ("0,1,1,ok", "row 1, column 'status': status must be one of"),
        ("0,1,,done", "row 1: the status is done, but there is no reading"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_stored(last, message):
    study = kpm.Study(SPACE, kpm.Value())
    with pytest.raises(ValueError, match=message):
        study.import_table(frame(f"x,Y,value,status 0,0,1, {last}"))
    assert study.history == []


def test_an_import_that_is_interrupted_while_writing_leaves_nothing(tmp_path, monkeypatch):
    study, table = kpm.Study(SPACE, kpm.Value(), storage=tmp_path / "s.db"), "x,y,value 0,0,1"

    def interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(transfer, "_mark", interrupt)  # the last thing that it stores
        study.import_table(frame(table))
    assert study.history == kpm.Study.load(tmp_path / "s.db").history == []
    assert study.import_table(frame(table)).done == 1


def test_a_growing_table_adds_only_its_new_rows():
    study, table = kpm.Study(SPACE, kpm.Value()), "x,y,value 0,0,1 0,0,1 1,1,"
    assert study.import_table(frame(table)) == kpm.Imported(done=2, failed=1)
    assert study.import_table(frame(table)[::-1]) == kpm.Imported(skipped=3)
    study.retract(1)
    assert study.import_table(frame(table + " 0,0,1 1,0,2")) == kpm.Imported(done=2, skipped=3)
    assert [o.result for o in study.observations] == [1, 1, 2]


@pytest.mark.parametrize(("repeats", "added"), [("skip", 1), ("add", 2)])
def test_rows_that_may_be_another_voters_are_not_dropped_unasked(repeats, added):
    study = kpm.Study({"x": kpm.Choice(["p", "q", "r"])}, kpm.Duel())
    study.import_table(frame("id,a_x,b_x,winner 1,p,q,a 2,q,r,a"))
    second = frame("id,a_x,b_x,winner 1,p,q,a 2,p,r,b")
    with pytest.raises(ValueError, match=r"1 of 2 rows .* row 0 is query 1.*repeats"):
        study.import_table(second)
    assert study.import_table(second, repeats=repeats).done == added
    assert len(study.observations) == 2 + added


def test_an_import_that_was_wholly_retracted_can_be_made_again():
    study, table = kpm.Study(SPACE, kpm.Value()), frame("x,y,value 0,0,1")
    study.import_table(table)
    study.retract(1)
    assert study.import_table(table).done == 1


def test_pending_queries_are_answered_in_an_exported_sheet():
    study = kpm.Study(SPACE, kpm.Value())
    for x in (1 / 3, 1 / 7, 1 / 9):
        leave_pending(study, {"x": x, "y": 0})
    blank = study.export_table()
    filled = blank.round(8).assign(value=[5, None, None], status=["pending", "failed", "pending"])
    assert study.import_table(filled) == kpm.Imported(done=1, failed=1, skipped=1)
    assert study.import_table(blank) == kpm.Imported(skipped=3)
    assert study.import_table(blank.loc[[2], ["x", "y"]].assign(value=6)).done == 1
    assert [(o.params["x"], o.result) for o in study.history] == [
        (1 / 3, 5),
        (1 / 7, None),
        (1 / 9, 6),
    ]


def test_an_edited_result_is_refused_until_the_old_one_is_retracted():
    study = kpm.Study(SPACE, kpm.Value())
    study.import_table(frame("x,y,value 0,0,1000000.1 1,1,2"))
    edited = study.export_table().assign(value=[1000000.1, 20])
    with pytest.raises(ValueError, match="row 1 is query 2, which has another result"):
        study.import_table(edited)
    study.retract(2)
    assert study.import_table(edited) == kpm.Imported(done=1, skipped=1)
    assert [o.result for o in study.observations] == [1000000.1, 20]


def test_numbered_rows_of_another_table_are_not_taken_for_nearby_ones():
    study = kpm.Study({"hertz": (1e6, 1e6 + 1)}, kpm.Value())
    study.import_table(frame("id,hertz,value 1,1000000.25,5"))
    assert study.import_table(frame("id,hertz,value 1,1000000.75,5")).done == 1


def test_a_reader_sees_all_of_an_import_or_none(tmp_path):
    file, table = tmp_path / "s.db", tmp_path / "t.csv"
    study = kpm.Study(SPACE, kpm.Value(), storage=file)
    table.write_text("x,y,value\n" + "".join(f"{i / 2000},0,{i}\n" for i in range(2000)))
    seen = {len(study.history)}
    with subprocess.Popen([sys.executable, "-m", "kpm", "import", file, table], cwd=ROOT) as writer:
        while writer.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                writer.wait(0.005)
            seen.add(len(study._core.history.sync().records))
    assert writer.returncode == 0 and seen == {0, 2000}


def test_limit_readings_come_back_even_if_retracted_and_a_changed_one_is_not_skipped():
    limit = kpm.Limit("loss", high=1)
    study, other = (kpm.Study({"x": (0, 1)}, kpm.Value(), constraints=limit) for _ in range(2))
    for x in (0.25, 0.5):
        study.add({"x": x}, 1, readings={"loss": x})
    study.retract(1)
    other.import_table(table := study.export_table())
    assert [each.readings for each in other.history] == [{"loss": 0.25}, {"loss": 0.5}]
    with pytest.raises(ValueError, match="query 2, which has another result"):
        study.import_table(table.assign(loss=[0.25, 7]))


def test_a_failed_row_keeps_the_readings_of_its_limits():
    limit = kpm.Limit("loss", high=0.2)
    study, copy = (kpm.Study({"x": (0, 1)}, kpm.Value(), constraints=limit) for _ in range(2))
    study.import_table(frame("x,value,loss,status 0.6,,5, 0.7,1,6,failed 0.8,,,"))
    assert copy.import_table(study.export_table()).failed == 3
    assert [each.readings for each in copy.history] == [{"loss": 5}, {"loss": 6}, None]


def test_the_import_says_which_optional_columns_it_used():
    table = frame("x,y,value,Noise,Voter,ID 0,0,1,62,,7")
    study, other = kpm.Study(SPACE, kpm.Value()), kpm.Study(SPACE, kpm.Value())
    assert str(study.import_table(table)) == (
        "imported 1 done; took column 'Noise' as each reading's standard deviation; "
        "took column 'ID' as the query's number"
    )
    assert list(study.import_table(study.export_table()).used) == ["noise"]
    assert other.import_table(table, rename={"Noise": "other"}).ignored == ["Noise"]
    assert (study.history[0].noise, other.history[0].noise) == (62, None)
