"""Duels as people keep them, and what else an import notes or refuses."""

import pandas as pd
import pytest

import kpm
from tests.study.tables.test_tables import frame


def teas(*names, kinds=None):
    return kpm.Study({"tea": kpm.Choice(names or ["Assam", "Sencha", "Mint"])}, kinds or kpm.Duel())


def votes(study):
    return [(o.params["tea"], o.other["tea"], o.result) for o in study.history]


@pytest.mark.parametrize(
    "table",
    [
        "a,b,winner Assam,Mint,a Assam,Mint,A Sencha,Assam,b Sencha,Assam,tie",
        "A,B,Winner Assam,Mint,Assam Assam,Mint,assam Sencha,Assam,Assam Sencha,Assam,Tie",
        "a_tea,b_tea,winner,count Assam,Mint,Assam,2 Mint,Assam,a,0 Sencha,Assam,b,1 "
        "Sencha,Assam,tie,1",
        "a,b,a_wins,b_wins,ties Assam,Mint,2,0, Sencha,Assam,,1,1",
        "a,b,a_wins,b_wins,ties,count,winner Assam,Mint,2,0,0,2,a Sencha,Assam,0,1,1,2,b",
    ],
)
@pytest.mark.parametrize("kinds", [kpm.Duel(), [kpm.Value(), kpm.Duel()]], ids=str)
def test_every_layout_gives_the_same_votes(table, kinds):
    study = teas(kinds=kinds)
    assert study.import_table(frame(table)) == kpm.Imported(done=4)
    assert votes(study) == [
        *[("Assam", "Mint", "a")] * 2,
        *[("Sencha", "Assam", "b"), ("Sencha", "Assam", "tie")],
    ]
    assert study.import_table(frame(table)) == kpm.Imported(skipped=4)


def test_items_called_a_and_b():
    study = teas("A", "B", "C")
    study.import_table(frame("a,b,winner B,A,A C,A,C"))
    assert [o.result for o in study.history] == ["b", "a"]
    with pytest.raises(ValueError, match="row 0: the winner 'A' may be a side or an item"):
        study.import_table(frame("a,b,winner B,A,A"))
    with pytest.raises(ValueError, match=r"row 1, column 'winner'.*\['C', 'A'\], not 'B'"):
        study.import_table(frame("a,b,winner C,A,C C,A,B"))
    (study := teas("a", "b")).add({"tea": "b"}, "a", other={"tea": "a"})
    (twin := teas("a", "b")).import_table(study.export_table())
    assert votes(twin) == [("b", "a", "a")]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("a,b,winner Assam,Mint,Sencha", r"row 0, column 'winner'.*\['Assam', 'Mint'\]"),
        ("a,b,winner,count Assam,Mint,a,", "row 0: the count is blank"),
        ("a,b,winner,count Assam,Mint,a,1.5", "column 'count': votes must be a whole number"),
        ("a,b,a_wins,b_wins Assam,Mint,-1,2", "column 'a_wins': votes must be a whole number"),
        ("a,b,a_wins,b_wins,count Assam,Mint,1,2,4", "count is 4, but .* come to 3"),
        ("a,b,a_wins,b_wins Assam,Mint,60000,60000", "limit of 100,000"),
        ("a,b,a_wins Assam,Mint,1", "no column 'winner'"),
    ],
)
def test_votes_that_do_not_add_up_are_refused(table, message):
    with pytest.raises(ValueError, match=message):
        (study := teas()).import_table(frame(table))
    assert not study.history


def test_a_column_that_means_something_else_repeats_no_row():
    study = kpm.Study({"x": (0, 1)}, [kpm.Value(), kpm.Duel()])
    assert study.import_table(frame("x,value,count 0,1,5")) == kpm.Imported(1, ignored=["count"])
    table = frame("a,a_x,b_x,winner Jo,0,1,a")
    assert study.import_table(table) == kpm.Imported(done=1, ignored=["a"])
    study = kpm.Study({"wins": (0, 9), "count": kpm.Context((0, 9))}, kpm.Duel())
    assert study.import_table(frame("a_wins,b_wins,count,winner 2,3,4,a")).done == 1


def test_rows_outside_the_bounds_are_noted():
    study = kpm.Study({"x": (0, 1), "t": kpm.Context((0, 1))}, kpm.Value())
    imported = study.import_table(frame("x,t,value 1,5,1 2,0,1 -1,0,1"))
    assert imported == kpm.Imported(done=3, outside=2) and "2 outside the bounds" in str(imported)


@pytest.mark.parametrize("column", ["x", "tea", "value", "status"])
def test_a_deeply_nested_list_is_a_value_error(column):
    nested = []
    for _ in range(5000):
        nested = [nested]
    study = kpm.Study({"x": (0, 1), "tea": kpm.Choice(["p", "q"])}, kpm.Value())
    table = frame("x,tea,value,status 0,p,1,done").astype(object)
    table.at[0, column] = pd.Series([nested], dtype=object)[0]
    for call in (
        lambda: study.import_table(table),
        lambda: study.add({"x": 0, "tea": "p"}, nested),
        lambda: study.add({"x": nested, "tea": nested}, 1),
        lambda: kpm.Value(noise=nested),
        lambda: kpm.Choice([nested, 1]),
    ):
        with pytest.raises(ValueError, match="nested"):
            call()


def test_text_that_no_file_can_hold_spoils_no_export(tmp_path):
    study = kpm.Study({"x": (0, 1)}, kpm.Value())
    study.fail(study._core.enter([{"x": 0}], None), "a\udc80\uffff")
    for name in ("t.csv", "t.xlsx"):
        study.export_table(tmp_path / name)
        assert kpm.Study({"x": (0, 1)}, kpm.Value()).import_table(tmp_path / name).failed == 1
