"""Picks, ranks and voters in tables."""

import pandas as pd
import pytest

import kpm
from tests.study.tables.test_tables import frame

TEAS = {"tea": kpm.Choice(["Assam", "Sencha", "Mint"])}
THREE = [{"tea": tea} for tea in ("Mint", "Assam", "Sencha")]


def kept(study):
    return [
        (o.id, o.feedback, o.points, o.result, o.status, o.voter, o.shown) for o in study.history
    ]


def test_a_survey_imports_with_a_row_for_each_option(survey):
    cars = pd.read_csv(survey)
    space = {name: (cars[name].min(), cars[name].max()) for name in cars.columns[3:-1]}
    study = kpm.Study(space, kpm.Pick(3))
    rename = {"id": "voter", "obsnum": "question", "choice": "chosen"}
    imported = study.import_table(survey, rename=rename)
    assert imported == kpm.Imported(done=1200, ignored=["weights"])
    picks = [(int(o.voter), o.points[o.result]["price"]) for o in study.observations]
    assert picks == list(cars[cars.choice == 1][["id", "price"]].itertuples(index=False))


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", None])
def test_an_export_gives_the_same_study(suffix, tmp_path):
    kinds = [kpm.Value(), kpm.Duel(), kpm.Pick(3), kpm.Pick(2, name="two"), kpm.Rank(3)]
    study, again = kpm.Study(TEAS, kinds), kpm.Study(TEAS, kinds)
    late = study._core.enter(THREE, "pick")
    study.add(THREE[0], 1.5, feedback="value", voter="007")
    study.add(THREE[:2], "b", feedback="duel", voter="=1+1", shown=[1, 0])
    study.add(THREE[:2], "tie", feedback="two", voter="NA")
    for result in ([2, 0, 1], [2, 0], [1], "tie"):
        study.add(THREE, result, feedback="rank", shown=[1, 2, 0])
    study.retract(study.add(THREE, 0, feedback="pick"))
    study.fail(study._core.enter(THREE, "rank"), "spilled")
    study._core.history.open("rank", THREE, voter="Zoë")
    study.tell(late, 2, voter="Zoë")
    path = suffix and tmp_path / f"all{suffix}"
    table = study.export_table(path)
    again.import_table(path or table)
    assert kept(again) == kept(study)
    assert again.export_table().equals(table)
    assert study.import_table(path or table) == kpm.Imported(skipped=len(study.history))


@pytest.mark.parametrize(
    ("column", "marks", "result"),
    [
        ("chosen", "0,1,0", 1),
        ("chosen", ",X,", 1),
        ("chosen", "FALSE,FALSE,TRUE", 2),
        ("chosen", "0.0,0.0,0.0", "tie"),
        ("chosen", ",,", None),
        ("rank", "2,3,1", [2, 0, 1]),
        ("rank", ",1.0,", [1]),
        ("rank", "2,1,2", [1]),
        ("chosen", "1,1,0", "row 2: 2 options are chosen"),
        ("chosen", "0,2,0", "row 3, column 'chosen': write 1"),
        ("rank", "1,1,3", "Only the last place"),
        ("rank", "1,3,", "count 1, 2, 3"),
        ("rank", "1,2,0", "row 4, column 'rank'.*from 1 to 3"),
        ("rank", "1,2", "question 'q' has 2 rows"),
    ],
)
def test_marks(column, marks, result, tmp_path):
    rows = [f"q;{p['tea']};{mark}" for p, mark in zip(THREE, marks.split(","), strict=False)]
    (path := tmp_path / "t.csv").write_text("\n".join([f"Question;Tea;{column}", *rows]))
    study = kpm.Study(TEAS, [kpm.Pick(3), kpm.Rank(3)])
    if isinstance(result, str) and result != "tie":
        with pytest.raises(ValueError, match=result):
            study.import_table(path)
        assert not study.history
    else:
        study.import_table(path)
        assert [(o.points, o.result) for o in study.history] == [(THREE, result)]


def test_each_voter_may_number_their_questions_and_rows_may_be_in_any_order():
    table = frame("voter,question,tea,chosen 1,1,Mint,1 2,1,Mint,0 1,1,Assam,0 2,1,Sencha,1")
    study = kpm.Study(TEAS, kpm.Pick(2))
    with pytest.raises(ValueError, match=r"has 4 rows.*'voter'"):
        study.import_table(table.drop(columns="voter"))
    study.import_table(table)
    assert [(o.voter, o.points[o.result]["tea"]) for o in study.history] == [
        ("1", "Mint"),
        ("2", "Sencha"),
    ]


def test_equal_rows_by_different_voters_are_different_votes():
    study = kpm.Study(TEAS, kpm.Duel())
    ann, bo = (frame(f"id,voter,a,b,winner 1,{name},Mint,Assam,a") for name in ("ann", "bo"))
    assert study.import_table(ann) == study.import_table(bo) == kpm.Imported(done=1)
    assert study.import_table(pd.concat([bo, ann])) == kpm.Imported(skipped=2)
    assert study.import_table(ann.drop(columns="voter")) == kpm.Imported(skipped=1)


def test_the_readings_of_limits_survive_an_export(tmp_path):
    limits = [kpm.Limit("loss", high=1), kpm.Limit("heat", high=9, with_gradient=True)]
    kinds, points = [kpm.Value(), kpm.Duel(), kpm.Pick(2)], [{"x": 0.25}, {"x": 0.5}]
    study, again = (kpm.Study({"x": (0, 1)}, kinds, constraints=limits) for _ in range(2))
    study.add(points[0], 1, feedback="value", readings={"loss": 0.5, "heat": (3, [1])})
    study.add(points[1], 2, feedback="value")
    study.add(points, "a", feedback="duel", readings={"loss": [0.5, 2]})
    study.add(points, 1, feedback="pick", readings={"heat": [(3, [1]), (4, [None])]})
    study.export_table(tmp_path / "all.csv")
    again.import_table(tmp_path / "all.csv")
    assert again.history == study.history


def test_a_filled_sheet_answers_a_pending_pick():
    study = kpm.Study(TEAS, kpm.Pick(3))
    study._core.history.open("pick", THREE, voter="ann")
    sheet = study.export_table().assign(chosen=[None, 1, None], voter="bo")
    assert study.import_table(sheet) == kpm.Imported(done=1)
    assert [(o.result, o.voter) for o in study.history] == [(1, "bo")]


def test_parameters_named_like_optional_columns_cost_no_detail():
    space, kinds = dict.fromkeys(["noise", "Voter", "shown"], (0, 1)), [kpm.Value(), kpm.Duel()]
    study, copy = kpm.Study(space, kinds), kpm.Study(space, kinds)
    a, b = dict.fromkeys(space, 0.25), dict.fromkeys(space, 0.5)
    study.add(a, 1.0, feedback="value", noise=0.1, voter="ann")
    study.add([a, b], "a", feedback="duel", voter="bo", shown=[1, 0])
    copy.import_table(study.export_table())
    assert copy.history == study.history
