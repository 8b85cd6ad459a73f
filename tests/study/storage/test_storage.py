import copy
import pickle
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from gpytorch.kernels import MaternKernel, RBFKernel

import kpm
from kpm.study.storage import database, history
from tests.study.helpers import BOX, Slope, answer, hill, play, settings

POINT = {"x": 0.5, "y": 0.5}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "café 100% #1?.db"


def execute(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(statement)


@pytest.mark.parametrize(
    "kinds", [kpm.Duel(), kpm.Gradient(), [kpm.Value(), kpm.Duel(cost=0.3)]], ids=str
)
def test_reopening_before_every_step_changes_no_query(kinds, path):
    def run(study):
        for n in (1, 1, 1, 1, 1, 1, 3, 1, 2):
            for query in [study().ask() for _ in range(n)][::-1]:
                study().tell(query, answer(query))
            if n == 3:
                study().retract(2)
                study().fail(study().ask())
        return study().history, study().best()

    whole = kpm.Study(BOX, kinds, seed=7)
    kpm.Study(BOX, kinds, seed=7, storage=path)
    (expected, best), (history, reopened) = run(lambda: whole), run(lambda: kpm.Study.load(path))
    assert [(o.feedback, o.points) for o in history] == [(o.feedback, o.points) for o in expected]
    assert len({repr(o.points) for o in history[:6]}) == 6
    assert reopened == best
    assert list(path.parent.iterdir()) == [path]


def test_looking_changes_no_query_and_another_seed_does():
    plain, watched = (kpm.Study(BOX, kpm.Duel(), seed=1) for _ in range(2))

    def look_and_answer(query):
        if watched.observations:
            watched.best(), watched.predict(POINT), watched.model
        return answer(query)

    assert play(plain, 6) == play(watched, 6, look_and_answer)
    assert kpm.Study(BOX, kpm.Duel(), seed=2).ask().params != plain.history[0].params


def test_a_drawn_seed_is_kept(path):
    study = kpm.Study(BOX, kpm.Value(), storage=path)
    assert kpm.Study(BOX, kpm.Value(), storage=path).seed == study.seed
    assert study.ask() == kpm.Study(BOX, kpm.Value(), seed=study.seed).ask()


def test_a_pending_query_can_be_answered_or_dropped_after_reopening(path):
    queries = kpm.Study(BOX, kpm.Value(), storage=path).ask(2)
    study = kpm.Study.load(path)
    assert study.pending == queries
    study.tell(queries[0], 1.0)
    study.retract(queries[1])
    assert [o.status for o in kpm.Study.load(path).history] == ["done", "retracted"]


def test_a_query_of_a_twin_study_is_refused():
    one, twin = (kpm.Study(BOX, kpm.Value(), seed=0) for _ in range(2))
    twin.ask()
    with pytest.raises(ValueError, match="query 1 belongs to another study"):
        twin.tell(one.ask(), 1.0)


def test_text_and_numbers_come_back_exactly(path):
    text = "'); DROP TABLE events; --\0\n茶\udc80"
    study = kpm.Study({text: kpm.Choice([text, 1, 2.5])}, kpm.Value(), storage=path)
    study.add({text: text}, 0.1 + 0.2)
    study.fail(study.ask(), text)
    done, failed = kpm.Study.load(path).history
    assert (done.params, done.result, failed.note) == ({text: text}, 0.1 + 0.2, text)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"space": {"x": (0, 1)}}, "also has the parameter 'y'"),
        ({"space": {**BOX, "y": (0, 2)}}, "'y' is .*high=1.0.* not .*high=2.0.*set_bounds"),
        ({"space": {"y": (0, 1), "x": (0, 1)}}, r"parameters are \['x', 'y'\]"),
        ({"feedback": kpm.Duel()}, "feedback.*'value', not 'duel'"),
        ({"feedback": kpm.Value(noise=0.5)}, "noise None, not 0.5"),
        ({"maximize": False}, "maximize True, not False"),
        ({"seed": 1}, "seed 0, not 1"),
        ({"max_step": {"x": 0.1}}, "max_step {}, not {'x': 0.1}"),
        ({"constraints": kpm.Linear({"x": 1}, 0.5)}, r"constraints \[\]"),
        ({"policy": kpm.UCB()}, "policy None, not .*UCB"),
        ({"kernel": RBFKernel()}, "kernel None, not .*RBF"),
    ],
)
def test_another_study_is_refused_by_name(changes, message, path):
    arguments = {"space": BOX, "feedback": kpm.Value(), "seed": 0, "storage": path}
    kpm.Study(**arguments).add(POINT, 1)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        kpm.Study(**arguments | changes)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda p: execute(p, "PRAGMA user_version = 999"), "format 999, newer.*upgrade kpm"),
        (lambda p: execute(p, "PRAGMA application_id = 0"), "not a kpm study"),
        (lambda p: p.write_text("x,y,value\n0.5,0.5,1\n"), "not a kpm study"),
        (lambda p: p.write_text("\n"), "not a kpm study"),
        (lambda p: p.write_bytes(pickle.dumps(BOX)), "not a kpm study"),
        (lambda p: p.write_bytes(p.read_bytes()[:6000]), "damaged"),
    ],
)
def test_a_file_that_cannot_be_used_is_left_alone(spoil, message, path):
    kpm.Study(BOX, kpm.Value(), storage=path).add(POINT, 1)
    spoil(path)
    before = path.read_bytes()
    for reopen in (kpm.Study.load, lambda p: kpm.Study(BOX, kpm.Value(), storage=p)):
        with pytest.raises(ValueError, match=message):
            reopen(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_wrong_path_is_named_and_not_created(path):
    with pytest.raises(ValueError, match="no study at"):
        kpm.Study.load(path)
    with pytest.raises(ValueError, match="no folder for"):
        kpm.Study(BOX, kpm.Value(), storage=path / "s.db")
    with pytest.raises(ValueError, match="is a folder"):
        kpm.Study(BOX, kpm.Value(), storage=path.parent)
    assert not list(path.parent.iterdir())


def test_a_result_is_not_acknowledged_into_a_deleted_file(path):
    study = kpm.Study(BOX, kpm.Value(), storage=path)
    path.unlink()
    with pytest.warns(RuntimeWarning), pytest.raises(OSError, match="cannot use"):
        study.add(POINT, 1)


def test_own_code_is_asked_for_again(path):
    def measure(query):
        rise = hill({**query.params, "x": query.params["x"] + 0.1}) - hill(query.params)
        return rise if query.feedback == "slope" else hill(query.params)

    own = {"feedback": Slope(), "kernel": RBFKernel(), "constraints": lambda p: p["y"] < 0.9}
    arguments = own | {"space": BOX, "feedback": [kpm.Value(), Slope()], "seed": 0}
    play(kpm.Study(**arguments, storage=path), 5, measure)
    for name in own:
        with pytest.raises(ValueError, match=f"give it again as {name}="):
            kpm.Study.load(path, **{key: value for key, value in own.items() if key != name})
    for wrong, message in [
        ({"kernel": MaternKernel()}, "'RBFKernel', not 'MaternKernel'"),
        ({"feedback": Slope(cost=2)}, "cost 1.0, not 2.0"),
        ({"feedback": [Slope(), kpm.Duel()]}, "unknown feedback 'duel'"),
        ({"constraints": [own["constraints"], kpm.Linear({"x": 1}, 0.5)]}, "has constraints"),
    ]:
        with pytest.raises(ValueError, match=message):
            kpm.Study.load(path, **own | wrong)
    expected = settings(play(kpm.Study(**arguments), 8, measure)[5:])
    np.testing.assert_array_equal(settings(play(kpm.Study.load(path, **own), 3, measure)), expected)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))])
def test_a_copy_shares_a_file_but_not_memory(clone, path):
    stored, alone = (kpm.Study(BOX, kpm.Value(), seed=0, storage=s) for s in (path, None))
    play(stored, 3), play(alone, 3)
    assert clone(stored).ask() == clone(alone).ask()
    assert (len(stored.pending), len(alone.pending)) == (1, 0)


def test_a_study_stops_growing_at_its_limits_and_still_opens(path, monkeypatch):
    study = kpm.Study(BOX, kpm.Value(), storage=path)
    study.add(POINT, 1)
    monkeypatch.setattr(database, "MAX_BYTES", path.stat().st_size + 10_000)
    query = study.ask()
    with pytest.raises(ValueError, match="past its limit"):
        study.fail(query, "a long story " * 2_000)
    monkeypatch.setattr(history, "MAX_RECORDS", 2)
    with pytest.raises(ValueError, match="limit of 2 queries"):
        study.add(POINT, 1)
    assert study.pending == kpm.Study.load(path).pending == [query]
    monkeypatch.setattr(database, "MAX_BYTES", 1)
    with pytest.raises(ValueError, match="exceeds the limit"):
        kpm.Study.load(path)


def test_recording_needs_no_torch(path):
    kinds = [kpm.Gradient(with_value=True), kpm.Screen([[0, 0.1]])]
    kpm.Study(BOX, kinds, policy=kpm.UCB(), storage=path).ask()
    script = (
        "import sys, kpm; study = kpm.Study.load(sys.argv[1]); study.tell(1, (1, [2, 3]));"
        "study.history; assert not {'torch', 'pandas', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True)
    assert kpm.Study.load(path).observations[0].result == [1, [2, 3]]


def test_an_earlier_recommendation_leaves_no_trace_in_a_later_one(tmp_path):
    space, file = {"x": (0, 1), "hour": kpm.Context((0, 24))}, tmp_path / "s.db"
    study = kpm.Study(space, kpm.Value(noise=0.1), seed=0, storage=file)
    for x, hour in [(0.1, 2), (0.3, 3), (0.5, 20), (0.2, 22)]:
        study.add({"x": x, "hour": hour}, np.sin(6 * x + hour / 12))
    regrets = set()
    for hour, fails in [(2, False), (20, False), (20, True)]:
        if fails:
            study.fail(study._core.enter([{"x": 0.9, "hour": 20}], "value"))
        best = study.best(context={"hour": hour})
        assert best == kpm.Study.load(file).best(context={"hour": hour})
        regrets.add(best.regret)
    assert len(regrets) == 3
