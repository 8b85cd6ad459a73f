"""One file under kills, a full disk, and many processes and threads."""

import itertools
import os
import random
import resource
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import numpy as np
import pytest

import kpm
from kpm.search.planner import Planner
from tests.study.helpers import BOX, FORK, play, settings, started, together

POINT = {"x": 0.5, "y": 0.5}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "s.db"


def assert_whole(path):
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_50_kills_lose_no_acknowledged_result(path):
    def record(life, pipe):
        study = kpm.Study(BOX, kpm.Value(), storage=path)
        pipe.send(None)
        for value in itertools.count(1000 * life):
            told = study.tell(study._core.enter([POINT], None), value)
            pipe.send((told.id, value))

    acknowledged, mid_write, rng = {}, 0, random.Random(0)
    for life in range(50):
        reader, writer = FORK.Pipe(duplex=False)
        process = started(record, life, writer)
        writer.close()
        reader.recv()
        if life % 2:
            acknowledged.update([reader.recv()])
        time.sleep(rng.uniform(0, 0.01))
        process.kill()
        process.join()
        with suppress(EOFError):
            while True:
                acknowledged.update([reader.recv()])
        mid_write += path.with_name("s.db-journal").exists()
    stored = {o.id: o.result for o in kpm.Study.load(path).observations}
    assert acknowledged.items() <= stored.items()
    assert len(acknowledged) >= 25 and mid_write > 0
    assert_whole(path)


@pytest.mark.parametrize("inherited", [False, True])
def test_4_processes_tell_200_results(inherited, path):
    parent = kpm.Study(BOX, kpm.Value(), storage=path)

    def record(i):
        study = parent if inherited else kpm.Study.load(path)
        for value in range(50 * i, 50 * i + 50):
            study.tell(study._core.enter([POINT], None), value)

    together(record, 4)
    assert sorted(o.result for o in parent.observations) == list(range(200))
    assert sorted(o.id for o in parent.observations) == list(range(1, 201))
    assert_whole(path)


def test_16_processes_start_one_file_at_once(path):
    play(kpm.Study(BOX, kpm.Value()), 4)  # so that the children have nothing left to import
    together(lambda _: play(kpm.Study(BOX, kpm.Value(), storage=path), 2), 16)
    assert sorted(o.id for o in kpm.Study.load(path).observations) == list(range(1, 33))


def test_of_two_answers_to_one_query_one_counts(path):
    kpm.Study(BOX, kpm.Value(), storage=path)._core.enter([POINT], None)
    accepted = FORK.Array("i", 4)

    def tell(i):
        with suppress(ValueError):
            kpm.Study.load(path).tell(1, i)
            accepted[i] = 1

    together(tell, 4)
    assert [o.result for o in kpm.Study.load(path).observations] == np.flatnonzero(
        accepted
    ).tolist()
    assert sum(accepted) == 1


@pytest.mark.parametrize("options", [{}, {"max_step": {"x": 0.05, "y": 0.05}}])
def test_others_can_write_during_a_fit_and_a_clash_is_planned_again(options, path, monkeypatch):
    one, other = (kpm.Study(BOX, kpm.Value(), storage=path, **options) for _ in range(2))
    play(one, 4)
    plan, fit = Planner.plan, kpm.surrogates.fitter.Fitter.fit

    def fit_unlocked(*arguments):
        with closing(sqlite3.connect(path, timeout=0)) as db:
            db.execute("BEGIN EXCLUSIVE")
        return fit(*arguments)

    def overtaken(planner):
        monkeypatch.setattr(Planner, "plan", plan)
        other.ask()
        return plan(planner)

    monkeypatch.setattr("kpm.surrogates.fitter.Fitter.fit", fit_unlocked)
    monkeypatch.setattr(Planner, "plan", overtaken)
    assert one.ask().id == 6
    assert 0 < np.ptp(settings(one.pending), axis=0).max() <= (0.05 if options else 1)


def test_a_reader_sees_all_of_a_large_write_or_none(path):
    def write():
        study = kpm.Study.load(path)
        with study._core.history.transaction():
            for value in range(2000):
                study.add(POINT, value)

    reader = kpm.Study(BOX, kpm.Value(), storage=path)
    writer, seen = started(write), set()
    while writer.is_alive():
        seen.add(len(reader.observations))
        time.sleep(0.005)
    assert writer.exitcode == 0
    assert seen | {len(reader.observations)} == {0, 2000}


def test_threads_share_one_study():
    study = kpm.Study(BOX, kpm.Value(), seed=0)

    def work(_):
        (query,) = play(study, 1)
        with pytest.raises(ValueError, match="already done"):
            study.tell(query, 0)
        study.retract(study.add(POINT, 100))
        return query.id

    with ThreadPoolExecutor(4) as pool:
        ids = sorted(pool.map(work, range(12)))
    assert sorted(o.id for o in study.observations) == ids


def test_ctrl_c_at_any_moment_leaves_no_transaction_open_and_no_lock_held():
    def child(_):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
        for delay in np.random.default_rng(0).uniform(1e-4, 1e-3, 500):
            study, told = kpm.Study(BOX, kpm.Value()), []
            with pytest.raises(KeyboardInterrupt) as kept:  # as a notebook keeps the traceback
                signal.setitimer(signal.ITIMER_REAL, delay)
                while True:
                    told.append(study.add(POINT, 1))
                    assert not any(study.pending for _ in range(20))
            database = study._core.history.database
            assert not database._db.in_transaction and not database.lock._is_owned(), kept
            assert study.history == study.observations and study.history[: len(told)] == told

    together(child, 1)


def test_a_second_ctrl_c_undoes_a_long_write():
    study = kpm.Study(BOX, kpm.Value())
    for presses in (1, 2):
        with pytest.raises(KeyboardInterrupt), study._core.history.transaction():
            study.add(POINT, presses)
            for _ in range(presses):
                signal.raise_signal(signal.SIGINT)
    assert [o.result for o in study.history] == [1]


def fill(study, path, free):
    """Add until the disk is full. The study is whole, and goes on once `free` has made room."""
    told = study.observations
    with pytest.raises(OSError, match=r"cannot use .*s\.db"):
        for value in range(1000):
            told.append(study.add(POINT, value))
    assert study.history == told
    free()
    assert kpm.Study.load(path).history == told
    assert study.add(POINT, -1).id == len(told) + 1
    assert_whole(path)


@pytest.mark.parametrize("room", [0, 5_000, 13_000, 17_000])
def test_a_write_that_the_system_cuts_short_leaves_the_file_whole(room, path):
    def child(_):
        study, limits = kpm.Study.load(path), resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            fill(study, path, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limits))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    kpm.Study(BOX, kpm.Value(), storage=path).add(POINT, 1)
    together(child, 1)
    assert kpm.Study.load(path).observations[-1].result == -1


def test_a_full_disk_leaves_the_file_whole(path):
    study = kpm.Study(BOX, kpm.Value(), storage=path)
    pragma = study._core.history.database._run
    pragma("PRAGMA max_page_count = 5")  # SQLite then reports that the disk is full
    fill(study, path, lambda: pragma("PRAGMA max_page_count = 100"))
    assert os.listdir(path.parent) == [path.name]
