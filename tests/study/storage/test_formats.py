"""A study stored by a release opens whole in every later release.

formats/N/ holds studies as format N stored them. Never change those of a released format. To store
anything new, add it to `write` and raise `database.FORMAT`:
`python -m tests.study.storage.test_formats` then adds the new folder.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from gpytorch.kernels import RBFKernel

import kpm
from kpm.app.web.dispatcher import QueryDispatcher
from kpm.app.web.measuring.contexts import PresentContext
from kpm.app.web.recorder import Answer, Recorder
from kpm.app.web.views import Views
from kpm.feedback import kinds
from kpm.study import corrections
from kpm.study.definition import definition
from kpm.study.storage.database import FORMAT
from tests.conftest import ROOT
from tests.study.helpers import BOX, Slope, play

FORMATS = Path(__file__).parent / "formats"
A = {"x": 0.25, "rate": 0.01, "dose": 0.5, "n": 2, "colour": "red", "tea": "sencha", "hour": 9.0}
B = {"x": 0.75, "rate": 0.1, "dose": 1.0, "n": 3, "colour": 7, "tea": "assam", "hour": 9.0}
THREE = [{"x": x, "y": 0.5} for x in (0.1, 0.5, 0.9)]
OUTPUTS = kpm.Outputs(["u", "v"])
HESSIAN = [[1, 0, None], [0, 2, 0], [None, 0, 3]]
HISTORY = [
    ("value", A, None, 1.5, "done", ""),
    ("gradient", B, None, [0.5, [-1, None]], "done", ""),
    ("hessian", A, None, [1.25, [1, 2, 3], HESSIAN], "done", ""),
    ("duel", A, B, "b", "done", ""),
    ("duel", B, A, "tie", "done", ""),
    ("screen", B, None, [1, None, 2], "done", ""),
    ("silent", B, None, None, "done", ""),
    ("value", B, None, 99, "retracted", ""),
    ("value", B, None, None, "failed", "no beam"),
    ("value", A, None, None, "retracted", ""),
]


def built_in():
    teas = pd.DataFrame(
        {"strength": [1, 3], "leaf": ["green", "black"], "photo": ["s.png", "a.png"]},
        index=["sencha", "assam"],
    )
    space = {
        "x": (0, 1),
        "rate": kpm.Real(1e-3, 1, log=True),
        "dose": kpm.Real(0, 2, step=0.5),
        "n": kpm.Integer(1, 4),
        "colour": kpm.Choice(["red", 7, True]),
        "tea": kpm.Items(teas, pictures="photo"),
        "hour": kpm.Context((0, 24)),
    }
    feedback = [
        kpm.Value(noise=0.1),
        kpm.Gradient(["rate", "x"], with_value=True, noise=(0.1, {"x": 1, "rate": 2}), cost=2),
        kpm.Hessian(with_value=True, with_gradient=True, cost=9),
        kpm.Duel(reward="first"),
        kpm.Screen([[-0.1, 0, 0], [0, 0, 0], [0.1, 0, 0]], bins=2),
        kpm.Silent(),
    ]
    return {
        "space": space,
        "feedback": feedback,
        "objective": kpm.Stencil([[0, 0, 0], [0.01, 0, 0]], [0.75, 0.25]),
        "maximize": False,
        "downtime": 5,
        "policy": kpm.IDS(information="full"),
        "constraints": kpm.Linear({"x": 1, "dose": 1}, upper=2.5),
        "max_step": {"x": 0.6},
        "start": {name: A[name] for name in list(A)[:-1]},
        "seed": 3,
    }


def own():
    return {"feedback": Slope(), "kernel": RBFKernel(), "constraints": lambda p: p["x"] < 0.9}


def panel():
    return {"space": BOX, "feedback": [kpm.Pick(3), kpm.Rank(3)], "seed": 3}


def camera():
    """Too many offsets to be listed."""
    return np.stack(np.meshgrid(np.arange(80) / 1024, np.arange(70) / 1024), -1)


def write_limited(folder):
    limit = kpm.Limit("loss", high=1, noise=0.1, with_gradient=True)
    space = {"x": kpm.Real(0, 1, periodic=True), "y": (0, 1)}
    options = {"constraints": limit, "prior": lambda p: p["y"] // 0.5, "seed": 3}
    study = kpm.Study(space, kpm.Value(), **options, storage=folder / "limited.db")
    study.add({"x": 0.5, "y": 0.5}, 1, readings={"loss": (0.5, [1, None])})


def write_machine(folder):
    kinds = [kpm.Value(), kpm.Screen([-0.1, 0, 0.1], calibration=0.3)]
    space = {"x": (0, 1), "time": kpm.Clock()}
    study = kpm.Study(space, kinds, max_step={"x": 0.1}, seed=3, storage=folder / "machine.db")
    study.set_position({"x": 0.9})


def write_corrected(folder):
    limit, space = kpm.Limit("loss", high=1, safe=True), {"x": (0, 1), "t": kpm.Context((0, 40))}
    options = {"constraints": limit, "start": {"x": 0.5}, "seed": 3}
    study = kpm.Study(space, kpm.Value(), **options, storage=folder / "corrected.db")
    study.add({"x": 0.5, "t": 20}, 1, readings={"loss": 0.1})
    study.fail(study._core.enter([{"x": 0.6, "t": 20}], None), "dump", readings={"loss": 5})
    study._core.enter([{"x": 0.4, "t": 20}], None)
    study.correct(1, 2, readings={"loss": 0.2}, context={"t": 25})
    study.correct(1, failed="no beam")
    corrections.undo(study._core, 1)
    PresentContext(study._core, lambda: {"t": 20}).change({"t": "35"})


def write_outputs(folder):
    options = {"objective": kpm.Match({"u": 0}, norm=np.inf), "constraints": kpm.Limit("v", 0)}
    study = kpm.Study(BOX, OUTPUTS, **options, seed=3, storage=folder / "outputs.db")
    study.tell(study._core.enter(THREE[:1], None), [1, None], params={"x": 0.11})
    space = {"tea": kpm.Choice(["green", "black"])}
    study = kpm.Study(space, kpm.Duel(), goal=kpm.Top(1), seed=3, storage=folder / "top.db")
    study.add({"tea": "green"}, 0.8, other={"tea": "black"})


def write(folder):
    """Every built-in kind, parameter, status and event, and then all that a user can supply."""
    write_limited(folder)
    write_machine(folder)
    write_corrected(folder)
    write_outputs(folder)
    study = kpm.Study(**built_in(), storage=folder / "built-in.db")
    for feedback, params, other, result, status, note in HISTORY:
        query = study._core.enter([*filter(None, (params, other))], feedback)
        if status == "failed":
            study.fail(query, note)
        elif result is not None or status == "done":
            study.tell(query, result)
        if status == "retracted":
            study.retract(query)
    study.set_bounds({"n": (1, 6)})
    study._core.ask({"hour": 12.0}, "ended")
    study = kpm.Study(**panel(), storage=folder / "panel.db")
    study.add(THREE, 2, feedback="pick", voter="ann", shown=[1, 2, 0])
    study.add(THREE, [1, 0], feedback="rank", voter="bo")
    study.ask(voter="cy")
    study = kpm.Study(
        BOX, [kpm.Gradient(), kpm.Screen(camera())], seed=3, storage=folder / "grown.db"
    )
    study.add(THREE[0], [1, 2], feedback="gradient")
    study.add_parameter("z", (0, 1), 0.25)
    study = kpm.Study(BOX, **own(), goal="best", fit=False, seed=3, storage=folder / "own.db")
    study.add({"x": 0.5, "y": 0.5}, 0.3, noise=0.1)
    study.add({"x": 0.5, "y": 0.5}, 0.25)
    study.import_table(pd.DataFrame({"x": [0.1], "y": [0.2], "value": [0.5]}))
    with closing(QueryDispatcher(study, Views(study), "page", dict)) as page:
        recorder, number = Recorder(page), page.question("ab12cd34", None)["id"]
        recorder.answer("ab12cd34", number, Answer("tell", [["1"]]))
        recorder.undo("ab12cd34", number, "ab12cd34")
        recorder.answer("ab12cd34", 1, Answer("correct", [["0.4"]], edit="0123abcd"))


def sql(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement).fetchall()


def stored(version, tmp_path):
    return shutil.copytree(FORMATS / str(version), tmp_path / "stored")


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_every_format_opens_whole_and_goes_on(version, tmp_path):
    folder = stored(version, tmp_path)
    assert sql(folder / "built-in.db", "PRAGMA user_version") == [(version,)]
    study = kpm.Study.load(folder / "built-in.db")
    history = [(o.feedback, o.params, o.other, o.result, o.status, o.note) for o in study.history]
    assert history[: len(HISTORY)] == HISTORY
    (query,) = study.pending
    assert query.params["hour"] == 12 and query.reason
    assert kpm.Study(**built_in(), storage=folder / "built-in.db").pending == [query]
    study.fail(query)
    assert study.ask(context={"hour": 9}).id == query.id + 1
    assert study._core.definition.space.parameters["n"].high == 6
    study = kpm.Study.load(folder / "own.db", **own())
    assert 0.25 in [each.result for each in study.observations] and study.ask().params["x"] < 0.9


def test_what_is_stored_today_is_the_newest_format(tmp_path):
    def layout(path):
        ((text,),) = sql(path, "SELECT value FROM meta WHERE key = 'definition'")
        events = [json.loads(body) for (body,) in sql(path, "SELECT body FROM events")]
        why = {"gap", "information", "probability"}  # a query has those that played a part
        names = [(event["event"], event.keys() - why) for event in events]
        rows = sql(path, "SELECT key, value FROM meta WHERE key != 'definition'")
        meta = {key: json.loads(value) for key, value in rows}
        meta["state"] = None  # a release passes over one that it cannot use
        tables = sql(path, "SELECT sql FROM sqlite_master")
        return tables, json.loads(text) | {"identity": 0}, names, meta

    write(tmp_path)
    for path in tmp_path.iterdir():
        assert layout(path) == layout(FORMATS / str(FORMAT) / path.name), (
            "see this file's docstring"
        )
    written = built_in()["feedback"] + panel()["feedback"] + [OUTPUTS]
    assert set(map(type, written)) == set(kinds.BUILT_IN.values())


@pytest.mark.parametrize("version", range(3, FORMAT + 1))
def test_stored_outputs_read_backs_and_probabilities_are_kept(version, tmp_path):
    folder = stored(version, tmp_path)
    (record,) = (study := kpm.Study.load(folder / "outputs.db")).history
    assert (record.result, record.params["x"], record.asked) == ([1, None], 0.11, THREE[:1])
    assert study.predict(record.params, output="u").mean == pytest.approx(1, abs=0.01)
    assert kpm.Study.load(folder / "top.db").ranking().p_top["green"] > 0.5


@pytest.mark.parametrize("version", range(2, FORMAT + 1))
def test_a_stored_panel_keeps_its_voters_and_sides(version, tmp_path):
    study = kpm.Study.load(stored(version, tmp_path) / "panel.db")
    kept = [(o.result, o.voter, o.shown) for o in study.history]
    assert kept == [(2, "ann", [1, 2, 0]), ([1, 0], "bo", None), (None, "cy", None)]
    assert study.history[0].points == THREE and len(study.ask(voter="ann").points) == 3


@pytest.mark.parametrize("version", range(2, FORMAT + 1))
def test_a_stored_machine_keeps_its_clock_and_position(version, tmp_path):
    study = kpm.Study.load(stored(version, tmp_path) / "machine.db")
    assert study.ask(context={"time": 1.7e9}).params["x"] >= 0.8


@pytest.mark.parametrize("version", range(2, FORMAT + 1))
def test_a_stored_study_keeps_an_added_parameter_and_packed_offsets(version, tmp_path):
    study = kpm.Study.load(stored(version, tmp_path) / "grown.db")
    assert [(o.params["z"], o.result) for o in study.history] == [(0.25, [1, 2, None])]
    offsets = study._core.definition.feedback[1].offsets
    assert np.array_equal(offsets, np.pad(camera(), [(0, 0), (0, 0), (0, 1)]))


@pytest.mark.parametrize("version", range(3, FORMAT + 1))
def test_a_stored_study_keeps_its_corrections_and_can_undo_them(version, tmp_path):
    study = kpm.Study.load(stored(version, tmp_path) / "corrected.db")
    assert [(o.status, o.result, o.params["t"], o.readings) for o in study.history] == [
        ("done", 2, 25, {"loss": 0.2}),
        ("failed", None, 20, {"loss": 5}),
        ("retracted", None, 20, None),
    ]
    assert PresentContext(study._core, lambda: {"t": 20})() == {"t": 35}
    assert study.tell(3, 1.5).status == "done"
    corrections.undo(study._core, 1)
    assert (study.history[0].result, study.history[0].params["t"]) == (1, 20)


def test_a_reading_that_format_2_corrected_under_a_new_id_counts_once(tmp_path):
    study = kpm.Study.load(path := stored(2, tmp_path) / "own.db", **own())
    (new,) = [each for each in study.observations if each.result == 0.4]
    with pytest.raises(ValueError, match="has taken its place"):
        study.correct(1, 0.6)
    study.correct(new, 0.6)
    assert [each.result for each in kpm.Study.load(path, **own()).observations] == [0.25, 0.5, 0.6]
    assert sql(path, "PRAGMA user_version") == [(FORMAT,)]


def test_two_stored_spellings_of_a_name_are_one_voter(tmp_path):
    path = stored(2, tmp_path) / "panel.db"
    sql(path, """UPDATE events SET body = replace(body, '"bo"', '"ANN"')""")
    assert [each.voter for each in kpm.Study.load(path).observations] == ["ann", "ann"]


@pytest.mark.parametrize("listed", [False, True])
def test_many_offsets_come_back_exactly_however_they_were_stored(listed, tmp_path, monkeypatch):
    turned, path = camera() @ [[0.8, 0.6], [-0.6, 0.8]], tmp_path / "s.db"
    with monkeypatch.context() as patch:
        if listed:  # as in format 1
            patch.setattr("kpm.feedback.offsets.MAX_LISTED", turned.size)
        kpm.Study(BOX, kpm.Screen(turned), storage=path)
    assert np.array_equal(kpm.Study.load(path)._core.definition.feedback[0].offsets, turned)
    with pytest.raises(ValueError, match="offsets"):
        kpm.Study(BOX, kpm.Screen(camera()), storage=path)


def test_the_manual_lists_every_stored_key_and_event():
    manual = (ROOT / "docs" / "storage.md").read_text("utf-8")
    for path in (FORMATS / str(FORMAT)).iterdir():
        for (key,) in sql(path, "SELECT key FROM meta"):
            assert f"| `meta` | `{key.split('/')[0]}" in manual
        for (event,) in sql(path, "SELECT json_extract(body, '$.event') FROM events"):
            assert f"| `events` | `{event}`" in manual


def test_an_older_file_takes_the_newest_format_only_when_it_is_added_to(tmp_path):
    study = kpm.Study.load(path := stored(1, tmp_path) / "built-in.db")
    assert study.model.readings
    assert sql(path, "PRAGMA user_version") == [(1,)]
    study.fail(study.pending[0])
    assert sql(path, "PRAGMA user_version") == [(FORMAT,)]


def test_a_later_release_may_add_options_and_columns(tmp_path, monkeypatch):
    options = kpm.Duel._options
    monkeypatch.setattr(kpm.Duel, "_options", lambda duel: options(duel) | {"margin": 0})
    monkeypatch.setattr(definition, "RESERVED_COLUMNS", ("tea",))
    assert len(kpm.Study.load(stored(1, tmp_path) / "built-in.db").pending) == 1


@pytest.mark.parametrize("state", ["'{}'", "json_set(value, '$.version', 99)"])
def test_a_later_release_may_change_the_model(state, tmp_path):
    play(kpm.Study(BOX, kpm.Value(), seed=0, storage=(path := tmp_path / "s.db")), 4)
    sql(path, f"UPDATE meta SET value = {state} WHERE key = 'state'")
    mean = kpm.Study.load(path).predict(THREE[0]).mean
    sql(path, "DELETE FROM meta WHERE key = 'state'")
    assert kpm.Study.load(path).predict(THREE[0]).mean == mean


if __name__ == "__main__":
    (FORMATS / str(FORMAT)).mkdir(parents=True)
    write(FORMATS / str(FORMAT))
