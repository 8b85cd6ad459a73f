import itertools
import math
import os
import signal
import threading
import time
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import kpm
from tests.study.helpers import BOX, FORK, answer, play, settings, started


@pytest.fixture
def path(tmp_path):
    return tmp_path / "s.db"


@pytest.fixture
def study(path):
    return kpm.Study(BOX, kpm.Gradient(), seed=0, storage=path)


def statuses(study):
    return [o.status for o in study.history]


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_it_is_the_loop_of_ask_and_tell_with_a_bar(study, path, capsys):
    seen = []
    best = study.optimize(answer, 8, callback=seen.append)
    by_hand = play(kpm.Study(BOX, kpm.Gradient(), seed=0), 8)
    np.testing.assert_array_equal(settings(seen), settings(by_hand))
    assert seen == study.observations and best == study.best()
    out, err = capsys.readouterr()
    assert not out and "8/8" in err
    assert list(path.parent.iterdir()) == [path]


def test_only_true_from_the_callback_stops_it(study, capsys):
    study.optimize(answer, 9, callback=lambda o: np.True_ if o.id == 3 else [o], progress=False)
    assert statuses(study) == ["done"] * 3
    assert capsys.readouterr() == ("", "")


def test_it_stops_when_the_expected_gap_is_small(study):
    best = study.optimize(answer, 60, tolerance=0.01)
    assert 10 <= len(study.history) < 60 and best.regret < 0.01
    assert best.params == pytest.approx({"x": 0.3, "y": 0.6}, abs=0.1)


def test_nan_and_exceptions_are_failed_queries(study, capsys):
    def evaluate(query):
        if query.id == 2:
            raise TimeoutError("no beam")
        return {3: [math.nan, 0], 4: {"x": 0, "y": np.float32("inf")}}.get(query.id, answer(query))

    study.optimize(evaluate, 6)
    assert statuses(study) == ["done", "failed", "failed", "failed", "done", "done"]
    assert study.history[1].note == "TimeoutError: no beam"
    assert "3 failed" in capsys.readouterr().err


@pytest.mark.parametrize(("budget", "message"), [(2, "no result yet"), (50, "10 errors in a row")])
def test_a_broken_program_stops_the_run_with_its_traceback(study, budget, message):
    with pytest.raises(RuntimeError, match=f"{message}.*KeyError") as caught:
        study.optimize(lambda query: query.params["z"], budget)
    assert isinstance(caught.value.__cause__, KeyError)
    assert statuses(study) == ["failed"] * min(budget, 10)


def test_a_malformed_result_stays_pending_for_the_mended_program(study):
    with pytest.raises(ValueError, match=r"query 1 stays pending.*length 2"):
        study.optimize(lambda _: 1.0, 5)
    study.optimize(answer, 2)
    assert statuses(study) == ["done"] * 2


def test_the_context_is_read_before_each_query():
    study = kpm.Study({"x": (0, 1), "y": kpm.Context((0, 1))}, kpm.Value(), seed=0)
    clock = itertools.count()
    best = study.optimize(answer, 3, context=lambda: {"y": next(clock) / 4})
    assert [each.params["y"] for each in [*study.history, best]] == [0, 0.25, 0.5, 0.75]


def interrupt(query):
    if query.id == 3:
        signal.raise_signal(signal.SIGINT)
    return answer(query)


def test_ctrl_c_loses_nothing_and_the_next_run_goes_on_as_if_uninterrupted(study, path):
    with pytest.raises(KeyboardInterrupt):
        study.optimize(interrupt, 6)
    assert statuses(kpm.Study.load(path)) == ["done", "done", "pending"]
    kpm.Study.load(path).optimize(answer, 4)
    expected = play(kpm.Study(BOX, kpm.Gradient(), seed=0), 6)
    np.testing.assert_array_equal(settings(study.observations), settings(expected))


def test_a_query_left_outside_new_bounds_is_dropped_not_run(study):
    with pytest.raises(KeyboardInterrupt):
        study.optimize(interrupt, 6)
    study.set_bounds({"x": (1.5, 2)})
    study.optimize(answer, 1)
    assert statuses(study) == ["done", "done", "retracted", "done"]


def test_ctrl_c_waits_for_the_running_evaluations(study, caplog):
    def evaluate(query):
        if query.id == 3:
            time.sleep(0.2)  # until the run waits on all three
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        until(lambda: "waiting for" in caplog.text)
        return answer(query)

    with ThreadPoolExecutor(3) as pool, pytest.raises(KeyboardInterrupt):
        study.optimize(evaluate, 9, executor=pool)
    assert statuses(study) == ["done"] * 3


def test_a_live_run_keeps_its_query_and_a_killed_one_hands_it_over(study, path):
    mine = study.ask()
    process = started(lambda: kpm.Study.load(path).optimize(lambda _: time.sleep(300), 1))
    until(lambda: len(study.pending) == 2)
    study.optimize(answer, 1)
    assert statuses(study) == ["pending", "pending", "done"]
    process.kill()
    process.join()
    study.optimize(answer, 1)
    assert statuses(study) == ["pending", "done", "done"] and study.pending == [mine]
    assert list(path.parent.iterdir()) == [path]


def test_a_run_killed_between_queries_leaves_no_file_after_the_next(study, path):
    def die(_):
        os.kill(os.getpid(), signal.SIGKILL)

    started(lambda: kpm.Study.load(path).optimize(answer, 5, callback=die)).join()
    study.optimize(answer, 1)
    assert statuses(study) == ["done"] * 2
    assert list(path.parent.iterdir()) == [path]


def test_a_query_retracted_while_it_runs_stays_retracted(study, path):
    def evaluate(query):
        if query.id == 1:
            kpm.Study.load(path).retract(1)
        return answer(query)

    study.optimize(evaluate, 2)
    assert statuses(study) == ["retracted", "done"]


def test_all_workers_are_kept_busy_while_one_is_slow(study):
    others, pending = threading.Barrier(3, timeout=120), []

    def evaluate(query):
        pending.append(len(study.pending))
        until(lambda: len(study.observations) == 9) if query.id == 1 else others.wait()
        return answer(query)

    with ThreadPoolExecutor(4) as pool:
        study.optimize(evaluate, 10, executor=pool)
    assert study.observations[-1].id == 1 and max(pending) == 4


def crash(query):
    return os._exit(1) if query.id == 3 else answer(query)


def test_a_broken_process_pool_leaves_its_queries_for_the_next(study):
    with ProcessPoolExecutor(2, FORK) as pool, pytest.raises(BrokenExecutor):
        study.optimize(crash, 20, executor=pool)
    assert 3 in [query.id for query in study.pending]
    with ProcessPoolExecutor(2, FORK) as pool:
        study.optimize(answer, 4, executor=pool)
    assert set(statuses(study)) == {"done"}


def test_a_dask_worker_is_killed_midway(study, tmp_path):
    from distributed import Client, LocalCluster

    killed = tmp_path / "killed"

    def evaluate(query):
        if query.id == 5 and not killed.exists():
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return [-2 * (query.params["x"] - 0.3), -2 * (query.params["y"] - 0.6)]

    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, **options)
    with cluster, Client(cluster) as client:
        best = study.optimize(evaluate, 12, executor=client.get_executor())
    assert killed.exists() and statuses(study) == ["done"] * 12
    assert best.params == pytest.approx({"x": 0.3, "y": 0.6}, abs=0.1)


def test_a_result_with_every_entry_missing_is_a_failed_query():
    study = kpm.Study(BOX, kpm.Gradient(), seed=0)
    study.optimize(lambda query: answer(query) if query.id > 1 else [None, None], 2)
    assert [each.status for each in study.history] == ["failed", "done"]
