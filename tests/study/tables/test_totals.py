"""A row that sums up others is never a measurement, and a measurement is not taken for one."""

import pandas as pd
import pytest

import kpm

RUNS = "run,sugar,value/1,2,5/2,8,7/3,12,6/"
NAMES = "batch,sugar,value/A,2,5/B,8,7/C,12,6/"
BARE = "sugar,value/2,5/8,7/12,6/"


@pytest.fixture
def study():
    return kpm.Study({"sugar": (0, 30)}, kpm.Value())


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "t.csv").write_text(text.replace("/", "\n"), "utf-8")
        return tmp_path / "t.csv"

    return save


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (RUNS + "Total,22,18", [5]),
        (RUNS + "Grand total:,10,12", [5]),
        (RUNS + "合計,22,18/Std. dev.,5,1", [5, 6]),
        (RUNS.replace("run", "id") + "Sum,,18", [5]),
        (RUNS.replace("value/", "value/Average,7.3,6/"), [2]),
        (NAMES + "TOTAL,22,18/Mean,7.33,6/Max,12,7/Median,8,6/SD,5.03,1", [5, 6, 7, 8, 9]),
        (NAMES.replace("/C", "/Subtotal,10,12/C") + "Total,22,18", [4, 6]),
        (NAMES.replace(",", ";") + "Mittelwert;7,3;6", [5]),
        (BARE + "Total,18", [5]),
        ("sugar,value,run/2,5,1/8,7,2/10,12,Subtotal/12,6,3", [4]),
    ],
)
def test_a_labelled_total_is_left_out_and_named(study, saved, text, rows):
    imported = study.import_table(saved(text))
    assert [each.result for each in study.history] == [5, 7, 6]
    assert imported.totals == rows and f"left out rows {rows}" in str(imported)


def test_the_label_may_be_in_the_index_of_a_dataframe(study):
    table = pd.DataFrame({"sugar": [2, 8], "value": [5, 7]})
    table.loc["mean"] = table.mean()
    assert study.import_table(table) == kpm.Imported(done=2, totals=["mean"])


@pytest.mark.parametrize(
    "text",
    [
        RUNS + "Yhteensä,22,18",
        RUNS + "Keskiarvo,7.3,6/4,1,1",
        RUNS + ",22,18",
        RUNS + "max,3,4",
        NAMES + "Yhteensä,22,18/Keskiarvo,7.33,6",
        NAMES + "Total,10,12",
        BARE + "22,18",
        BARE + "7.333333,6",
    ],
)
def test_a_row_that_may_be_a_total_is_refused(study, saved, text):
    with pytest.raises(ValueError, match="row 5 looks like the total"):
        study.import_table(saved(text))
    assert study.history == []


@pytest.mark.parametrize(
    "text",
    [
        RUNS + "4,22,18",
        RUNS + "3b,12,7",
        NAMES + "Max,9,7",
        NAMES + "Summer,9,7",
        BARE + "7,6",
        "sugar,value/1,2/2,4/3,6",
        "sugar,value/1,2/1,2/1,2/1,2",
        "sugar,value,taste/2,5,poor/8,7,good/5,6,average",
        "voter,sugar,value/Ann,2,5/Bo,8,7/Max,8,7",
    ],
)
def test_a_measurement_that_resembles_a_total_counts(study, saved, text):
    assert study.import_table(saved(text)).done == text.count("/")
