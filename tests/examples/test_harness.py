"""The harness stores, resumes and compares, and goes on after a failure."""

import pandas as pd
import pytest

from examples.benchmarks import __main__ as command
from examples.benchmarks import harness, tables


def play(slope, problem, seed):
    return {"final": 1 / slope * seed + len(problem), "solved": seed > 0}


@pytest.fixture
def methods(monkeypatch):
    methods = {"kpm": 1, "peer": 2, "rare": 4}
    suite = harness.Suite(play, methods, ["a/x", "b/x", "b/yy"], range(2), optional=["rare"])
    monkeypatch.setattr(command, "find", lambda name: suite)
    return methods


@pytest.fixture
def run(methods, tmp_path, monkeypatch, capsys):
    def run(arguments):
        command.main(["duels", "--results", "now", *arguments.split()])
        return capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    return run


def test_it_plays_what_is_chosen_and_resumes(run, tmp_path):
    run("--methods kpm --problems b --seeds 1")
    assert sorted(path.stem for path in tmp_path.rglob("*.*")) == ["x-0", "yy-0"]
    assert "2 of 12 runs" in run("--stored").out
    out, err = run("")
    assert "kpm/b/x-1" in err and "kpm/b/x-0" not in err and "rare" not in err
    assert "| a/x | peer | 3.25±0.25 | 0.500±0.500 | 2 |" in out
    assert "rare/b/yy-100" in run("--methods r* --problems */yy --first-seed 100").err


def test_a_failed_run_is_shown_and_tried_again_and_the_rest_go_on(run, methods, capsys):
    methods["kpm"] = 0
    with pytest.raises(SystemExit, match="leave out: 2"):
        run("--problems a")
    out = capsys.readouterr().out
    assert "FAILED duels/kpm/a/x-1: ZeroDivisionError" in out and "| a/x | peer |" in out
    methods["kpm"] = 1
    assert "4 of 4 runs" in run("--problems a").out


def test_the_difference_is_paired_on_the_runs_that_both_folders_have(run, methods):
    run("--results old --methods kpm --problems b --seeds 3")
    assert "No run is stored in both" in run("--problems a --against old").out
    methods["kpm"] = 0.5
    out = run("--seeds 4 --against old").out
    assert "| b kpm | final | 4.50 | 5.50 | 1.00±0.37 * | 6 |" in out
    assert "| b kpm | solved | 0.667 | 0.667 | 0.0000±0.0000 | 6 |" in out


@pytest.mark.parametrize(
    "arguments", ["--methods kpm typo", "--problems c", "--seeds 0", "--jobs 0", "--against gone"]
)
def test_a_bad_choice_is_refused(run, arguments):
    with pytest.raises(SystemExit, match="2"):
        run(arguments)


def test_the_table_shows_a_loss_like_a_win():
    rows = [("kpm", "x", 2), ("kpm", "x", 6), ("kpm", "y", 8), ("peer", "x", 32), ("peer", "y", 4)]
    runs = pd.DataFrame(rows, columns=["method", "problem", "lost"]).assign(ms=6)
    assert tables.by_problem(runs, ["lost"], "peer").splitlines()[2:] == [
        "| kpm | 4.00±2.00 | 8.00 | 0.500 | 6.00 | 2, 1 |",  # the ratio is √(4/32 · 8/4)
        "| peer | 32.0 | 4.00 | 1.00 | 6.00 | 1 |",
    ]
