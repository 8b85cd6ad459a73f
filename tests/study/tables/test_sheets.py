"""Files as people save them give the same study, or a message that names the cause."""

import re
import zipfile

import openpyxl
import pytest

import kpm
from kpm.study.tables import sheets

CLEAN = "x,my_roast,value\n1.5,Café,-2.25\n1250.5,dark,\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
EXPECTED = [(1.5, "Café", -2.25), (1250.5, "dark", None)]


def read(path, **options):
    study = kpm.Study({"x": (0, 2000), "my_roast": kpm.Choice(["Café", "dark"])}, kpm.Value())
    study.import_table(path, **options)
    return [(*o.params.values(), o.result) for o in study.history]


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8", name="t.csv"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.fixture
def workbook(tmp_path):
    def save(**named):
        book = openpyxl.Workbook()
        for name, rows in named.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        SEMICOLONS,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.upper().replace("_", " "),
        CLEAN.replace(",", " , ").replace("\n", "\u00a0\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("dark,", "dark"),
        CLEAN.replace("dark,", "dark,#N/A"),
        CLEAN.replace("-", "\u2212").replace("é", "e\u0301"),
        CLEAN.replace("1250.5", '"1,250.5"').replace("1.5", "15E-1"),
        CLEAN.replace("\n1250", "\n# day two\nx,my_roast,value\n1250"),
        SEMICOLONS.replace("1250", "1.250"),
        SEMICOLONS.replace("1250", "1\u202f250"),
        "sep=;\nRoasts, by x; May\n\n" + SEMICOLONS,
        'x,my_roast,value\n"1,5",Café,"-2,25"\n"1250,5",dark,""',
        ",value,who,my_roast,x\n0,-2.25,me,Café,1.5\n1,,me,dark,1250.5",
    ],
)
def test_ways_of_saving_give_the_same_study(saved, text):
    assert read(saved(text)) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the table is empty"),
        (CLEAN.replace("value", "score"), "no column 'value' among ['x', 'my_roast', 'score']"),
        ("Title\n" + SEMICOLONS.replace("x", "x (g)"), "no column 'x' among ['x (g)', 'my_roast'"),
        (CLEAN.replace("value", "value,Value"), "two columns for 'value'"),
        (CLEAN.replace("-2.25", "-2,25"), "row 2 has more cells than the header's 3"),
        ("Title\n\n" + CLEAN.replace("dark", "drak"), "row 5, column 'my_roast'"),
        (SEMICOLONS.replace("1,5", "1.5"), "mixed: '1.5' in row 2, column 'x', but '-2,25'"),
        (SEMICOLONS.replace("1,5", "1.500"), "'1.500' in row 2, column 'x' may have a decimal"),
        (CLEAN.replace("1.5", '"1,500"'), "'1,500' in row 2, column 'x' may have a decimal"),
        (CLEAN.replace("1.5", "1_5"), "row 2, column 'x'"),
        ('x,my_roast,value,who\n1,dark,2,"me\n3,dark,4,you\n', "row 2 opens a quotation mark"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(saved, text, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        read(saved(text))


def test_options_settle_doubts(saved):
    file = saved("x;my_roast;value\n1.250;dark;1")
    assert [read(file, decimal=mark)[0][0] for mark in ".,"] == [1.25, 1250]
    assert read(saved("x,my_roast,value\n1.250,dark,1"))[0][0] == 1.25
    for encoding in ("cp1252", "utf-16"):
        with pytest.raises(ValueError, match="give the option encoding"):
            read(saved(CLEAN, encoding))
        assert read(saved(CLEAN, encoding), encoding=encoding) == EXPECTED


def test_the_sheet_with_the_columns_is_found(workbook):
    rows = [["May"], [], [None, "X", "my_roast", "value"], [None, "1,5", "café", -2.25]]
    rows += [[], [None, 1250.5, "dark"]]
    assert read(workbook(about=[["Roasts"]], may=rows)) == EXPECTED
    both = workbook(april=rows[:4], may=rows)
    with pytest.raises(ValueError, match=r"\['april', 'may'\] all fit"):
        read(both)
    assert read(both, sheet="april") == EXPECTED[:1]


def test_a_formula_gives_its_saved_value_and_is_never_taken_for_a_blank(workbook, tmp_path):
    file = workbook(a=[["x", "my_roast", "value"], [1.5, "Café", "=-9/4"], [1250.5, "dark", '=""']])
    with pytest.raises(ValueError, match=r"row 2, column 'value'.*=-9/4"):
        read(file)
    with zipfile.ZipFile(file) as old, zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as new:
        for name in old.namelist():  # as a spreadsheet saves them, once it has computed them
            xml = re.sub(r"-9/4</f><v(></v| ?/)>", "-9/4</f><v>-2.25</v>", old.read(name).decode())
            new.writestr(name, xml.replace('<c r="C3"', '<c r="C3" t="str"'))
    assert read(tmp_path / "saved.xlsx") == EXPECTED


@pytest.mark.parametrize(("name", "message"), [("t.xlsx", "not a workbook"), ("t.xls", "save")])
def test_other_files_are_named(saved, name, message):
    with pytest.raises(ValueError, match=message):
        read(saved(CLEAN, name=name))


def test_a_table_past_the_limits_is_refused_before_its_cells_are_read(saved):
    file = saved("x,my_roast,value\n" + "bad,dark,1\n" * (sheets.MAX_RECORDS + 1))
    with pytest.raises(ValueError, match="limit of 100,000 rows"):
        read(file)
    with open(file, "wb") as sparse:
        sparse.truncate(sheets.MAX_BYTES + 1)
    with pytest.raises(ValueError, match="limit of 512 MiB"):
        read(file)
