"""What may happen to a study's file: each message names it and the cause, and no result is lost."""

import copy
import resource
import shutil
import signal
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

import kpm
from kpm.app.cli import main
from kpm.study.storage import database
from tests.study.helpers import BOX

POINT = {"x": 0.5, "y": 0.5}


def made(path, *results):
    study = kpm.Study(BOX, kpm.Value(), storage=path)
    for result in results:
        study.add(POINT, result)
    return study


def results(study):
    return [o.result for o in study.observations]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "s.db"


@contextmanager
def full_disk(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_file_cut_off_anywhere_is_called_damaged(path):
    with (study := made(path))._core.history.transaction():
        for result in range(100):
            study.add(POINT, result)
    whole = path.read_bytes()
    for size in [*range(50, len(whole), 509), len(whole) - 1]:
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"s\.db is .*(damaged|not a kpm study)"):
            kpm.Study.load(path)


@pytest.mark.parametrize("text", [b'"result"', b'"identity"'])
@pytest.mark.parametrize("byte", [b"\0", b"\xff"])
def test_a_garbled_entry_is_called_damaged(path, text, byte):
    made(path, 1)
    path.write_bytes(path.read_bytes().replace(text, byte * len(text)))
    with pytest.raises(ValueError, match=r"s\.db is damaged"):
        kpm.Study.load(path)


def other(path):
    made(path.with_name("other.db"), 8, 9)
    return path.with_name("other.db")


def overtaken(path):
    kpm.Study.load(backup := path.with_name("backup.db")).add(POINT, 9)
    return backup


@pytest.mark.parametrize(
    ("accident", "cause"),
    [
        (Path.unlink, "deleted, moved or renamed"),
        (lambda p: p.rename(p.with_name("new.db")), "deleted, moved or renamed"),
        (lambda p: shutil.copy(other(p), p), "another study"),
        (lambda p: other(p).replace(p), "another study"),
        (lambda p: shutil.copy(p.with_name("backup.db"), p), "an older copy"),
        (lambda p: p.with_name("backup.db").replace(p), "an older copy"),
        (lambda p: shutil.copy(overtaken(p), p), "an older copy"),
        (lambda p: p.write_bytes(b""), "overwritten or cut short"),
        (lambda p: p.write_bytes(p.read_bytes()[:-100]), "overwritten or cut short"),
        (lambda p: p.write_text("x,y\n" * 50), "overwritten or cut short"),
    ],
)
def test_an_open_study_that_loses_its_file_keeps_its_results(path, accident, cause):
    study = made(path, 1)
    shutil.copy(path, path.with_name("backup.db"))
    study.add(POINT, 2)
    whole = path.read_bytes()
    accident(path)
    left = path.exists() and path.read_bytes()
    with pytest.warns(RuntimeWarning, match=cause):
        for _ in range(2):
            with pytest.raises(OSError, match=rf"s\.db: .*{cause}.*export_table"):
                study.add(POINT, 3)
        assert study.export_table()["value"].tolist() == [1, 2]
    assert left == (path.exists() and path.read_bytes())
    path.write_bytes(whole)
    study.add(POINT, 3)
    assert results(study) == results(kpm.Study.load(path)) == [1, 2, 3]


def test_a_newer_copy_of_the_same_study_is_followed(path):
    study = made(path, 1)
    kpm.Study.load(newer := shutil.copy(path, path.with_name("newer.db"))).add(POINT, 2)
    newer.replace(path)
    study.add(POINT, 3)
    assert results(kpm.Study.load(path)) == [1, 2, 3]


@pytest.mark.parametrize("room", [0, 600, 5000])
def test_new_on_a_full_disk_can_be_tried_again(path, room, capsys):
    command = ["new", str(path), "--feedback", "value", "--param", "x=0:1"]
    with full_disk(room):
        assert main(command) == 1
    assert "s.db" in (error := capsys.readouterr().err) and "full" in error
    assert not list(path.parent.iterdir())
    path.touch()  # as after a power cut
    assert main(command) == 0


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("name", ["t.xlsx", "t.csv"])
def test_an_export_to_a_full_disk_names_the_table_and_keeps_the_old_one(tmp_path, name):
    study, table = made(None, *range(200)), tmp_path / name
    table.write_text("old")
    with full_disk(100), pytest.raises(OSError, match=f"cannot write .*{name}: File too large"):
        study.export_table(table, overwrite=True)
    assert table.read_text() == "old" and list(tmp_path.iterdir()) == [table]


@pytest.mark.parametrize(
    "hold", ["BEGIN EXCLUSIVE", "BEGIN IMMEDIATE", "BEGIN; SELECT * FROM meta"]
)
def test_one_ctrl_c_ends_the_wait_for_a_busy_file(path, hold, monkeypatch):
    monkeypatch.setattr(database, "WAIT", 0.001)
    study, release = made(path, 1), database.release_ctrl_c
    with closing(sqlite3.connect(path, isolation_level=None)) as holder:
        holder.executescript(hold)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            presses = [signal.SIGINT]
            patch.setattr(
                database, "release_ctrl_c", lambda: (signal.raise_signal(presses.pop()), release())
            )
            study.add(POINT, 2)
        monkeypatch.setattr(database, "PATIENCE", 0)
        with pytest.raises(OSError, match=r"s\.db.*another program"):
            study.add(POINT, 2)
    study.add(POINT, 3)
    assert results(study) == results(kpm.Study.load(path)) == [1, 3]


def test_a_copy_needs_no_serialize(monkeypatch):
    class Old(sqlite3.Connection):
        serialize = deserialize = None

    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: connect(*a, **k, factory=Old))
    (twin := copy.deepcopy(study := made(None, 1))).add(POINT, 2)
    assert (results(study), results(twin)) == ([1], [1, 2])
