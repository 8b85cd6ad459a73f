"""An export loses nothing that was in its file, unless it is told to."""

import openpyxl
import pandas as pd
import pytest

import kpm
from kpm.app.cli import main


@pytest.fixture
def study(tmp_path):
    study = kpm.Study({"x": (0, 1)}, kpm.Value(), storage=tmp_path / "s.db")
    study.add({"x": 0.5}, 1, voter="Zoë")
    study.import_table(pd.DataFrame({"x": [0.25], "value": [None], "status": ["pending"]}))
    return study


def refused(study, path, message):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"{message}.*overwrite"):
        study.export_table(path)
    assert path.read_bytes() == before


def test_the_command_keeps_a_workbook_that_it_imported(study, tmp_path, capsys):
    file, lab = str(tmp_path / "s.db"), tmp_path / "lab.xlsx"
    with pd.ExcelWriter(lab) as book:
        pd.DataFrame({"x": [0.1], "value": [2], "who": "me"}).to_excel(book, sheet_name="runs")
        pd.DataFrame({"price": [3]}).to_excel(book, sheet_name="costs")
    lab.chmod(0o600)
    before = lab.read_bytes()
    assert (main(["import", file, str(lab)]), main(["export", file, str(lab)])) == (0, 1)
    assert lab.read_bytes() == before and "overwrite" in capsys.readouterr().err
    assert main(["export", file, str(lab), "--overwrite"]) == 0
    assert len(pd.read_excel(lab)) == 3 and lab.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.xlsx"])
def test_an_export_replaces_an_empty_file_or_an_export_even_through_a_link(study, tmp_path, name):
    (file := tmp_path / name).touch(0o600)
    (link := tmp_path / f"link-{name}").symlink_to(file)
    study.export_table(link)
    study.tell(2, 3)
    study.add_parameter("y", (0, 1), 0)
    study.export_table(link)
    assert study.import_table(file) == kpm.Imported(skipped=2)
    assert link.is_symlink() and file.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
@pytest.mark.parametrize("content", [b"x,value\n0.5,1\n", b"\xff\xfe", b'"open'])
def test_any_other_file_is_kept(study, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    refused(study, tmp_path / name, "not a table as kpm exports it")


@pytest.mark.parametrize(
    ("cell", "message"),
    [("H1", "a column 9"), ("H2", "row 2"), ("F2", "row 2"), ("A4", "row 4")],
)
def test_an_export_that_was_added_to_is_kept(study, tmp_path, cell, message):
    study.export_table(file := tmp_path / "t.xlsx")
    book = openpyxl.load_workbook(file)
    book.active[cell] = 9
    book.save(file)
    refused(study, file, message)


def test_an_export_with_a_second_sheet_is_kept(study, tmp_path):
    study.export_table(file := tmp_path / "t.xlsx")
    book = openpyxl.load_workbook(file)
    book.create_sheet("mine")
    book.save(file)
    refused(study, file, "not a table as kpm exports it")


@pytest.mark.parametrize("status", ["pending", "done"])
def test_a_sheet_that_was_filled_in_is_kept_until_it_is_imported(study, tmp_path, status):
    sheet = study.export_table().assign(value=[1, 7], status=["done", status])
    sheet.to_csv(file := tmp_path / "t.csv", index=False)
    refused(study, file, "row 3")
    study.import_table(file)
    study.export_table(file)
    assert pd.read_csv(file).status.tolist() == ["done", "done"]


def test_the_study_itself_is_never_replaced(tmp_path):
    study = kpm.Study({"x": (0, 1)}, kpm.Value(), storage=tmp_path / "s.csv")
    with pytest.raises(ValueError, match="the study itself"):
        study.export_table(tmp_path / "s.csv", overwrite=True)


def test_excel_can_tell_that_a_csv_file_is_utf_8(study, tmp_path):
    study.export_table(tmp_path / "t.csv")
    content = (tmp_path / "t.csv").read_bytes()
    assert content.startswith(b"\xef\xbb\xbfx,") and "Zoë".encode() in content
