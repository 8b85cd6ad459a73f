"""The command on other people's computers, and on their tables of items."""

import io
import sys
import tomllib
import warnings
from pathlib import Path

import pandas as pd
import pytest

import kpm
from kpm.app.cli import main
from tests.app.test_cli import cli  # noqa: F401
from tests.conftest import ROOT

# ruff: noqa: F811


def test_the_version(capsys):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert main(["--version"]) == 0 and kpm.__version__ == version
    assert capsys.readouterr().out == f"kpm {version}\n"


def test_bounds_change_together_or_not_at_all(cli):
    cli("new s.db --feedback value --param x=1:2:log --param n=1:3:int")
    assert "LOW:HIGH" in cli("bounds s.db x=1:5 n=1", fails=True)
    assert "unknown numeric parameter 'y'" in cli("bounds s.db x=1:5 y=0:1", fails=True)
    assert "positive" in cli("bounds s.db x=-1:5", fails=True)
    assert cli("status s.db")["space"]["x"]["high"] == 2
    x, n = cli("bounds s.db x=1e-3:5 n=-2:9")["space"].values()
    assert (x["low"], x["high"], x["log"], n["low"], n["high"]) == (1e-3, 5, True, -2, 9)


def test_a_pipe_that_cannot_hold_a_name(cli, monkeypatch):
    cli("new s.db --feedback value --param ΔT=0:1")
    monkeypatch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["ask", "s.db"]) == 0
    pipe.flush()
    assert rb"\u0394T=" in pipe.buffer.getvalue()


def test_no_console_at_all(cli, monkeypatch):
    cli("new s.db --feedback value --param x=0:1")
    for name in ("stdin", "stdout", "stderr"):
        monkeypatch.setattr(sys, name, None)
    lines = ["--help", "add s.db 1 --param x=0", "status s.db", "add s.db - --param x=0"]
    assert [main(line.split()) for line in lines] == [0, 0, 0, 1]


def test_deeply_nested_files_are_refused(cli):
    Path("deep").write_text("[" * 5000 + "]" * 5000)
    assert "not JSON" in cli("classify deep", fails=True)
    Path("deep").write_text("a = " + "[" * 5000 + "]" * 5000)
    assert "not TOML" in cli("new s.db --config deep", fails=True)


def features(cli, column, **options):
    Path("t.csv").write_text("name;f\n" + "".join(f"n{i};{c}\n" for i, c in enumerate(column)))
    made = cli("new s.db --feedback duel --param name=@t.csv", **options)
    return made if options else dict(made["space"]["name"]["features"])


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (["black", "Black ", "red"], {"f=black": [1, 1, 0], "f=red": [0, 0, 1]}),
        (["$12", "$1,250.5", "$ 3"], {"f": [12, 1250.5, 3]}),
        (["5 %", "7,5 %", "9 %"], {"f": [5, 7.5, 9]}),
        (["none", "V8", "12"], {"f=12": [0, 0, 1], "f=V8": [0, 1, 0], "f=none": [1, 0, 0]}),
    ],
)
def test_a_file_of_items_is_read_as_meant(cli, column, expected):
    assert features(cli, column) == expected


ODD = [["1", "#DIV/0!", "3"], ["10", "$12", "14"], ["$1", "€2", "$3"], ["red", "#REF!", "tan"]]


@pytest.mark.parametrize("column", ODD)
def test_a_cell_that_spoils_a_feature_is_named(cli, column):
    assert f"t.csv: row 3, column 'f' has {column[1]!r}" in features(cli, column, fails=True)


@pytest.mark.parametrize("column", [*ODD, ["black", "Black", "red"], [1, "n/a", 2.5]])
def test_in_a_dataframe_it_is_a_warning_so_that_stored_studies_still_open(column):
    table = pd.DataFrame({"f": column}, index=["p", "q", "r"])
    with pytest.warns(UserWarning, match="item 'q' has .* in column 'f'"):
        items = kpm.Items(table)
    assert list(items._features) == list(pd.get_dummies(table, prefix_sep="="))
    with warnings.catch_warnings(action="error"):
        kpm.Items(table.astype("category"))
