"""Every suite runs on a tiny case, and makes its tables and its picture."""

import pickle
from dataclasses import replace
from functools import partial

import pytest
import torch

from examples.benchmarks import __main__ as command
from examples.benchmarks import (
    atoms,
    batches,
    beam_line,
    calibration,
    cars,
    choices,
    fodo,
    games,
    honesty,
    limits,
    page_latency,
    peers,
    scale,
    trials,
    votes,
)

CHOSEN = {
    "duels": "--problems branin --methods kpm kpm-eubo paper pairwise-eubo optuna* random",
    "gradients": "--problems branin --methods kpm*values gpytorch-ucb adam lbfgsb* qlognei",
    "shifted-duels": "--problems branin --methods kpm",
    "shifted-gradients": "--problems branin --methods kpm",
    "laser": "--methods ucb screens-2",
    "bbob": "--problems duel/f2/d2 gradient-noisy/f2/d2",
    "bbob-odd": "--problems gradient/f1/d2 --methods *",
    "focus": "--problems focus --methods kpm",
    "drifting": "--methods kpm every3",
    "unknown": "--methods kpm-calibration1",
    "jumps": "--methods below0.6",
    "designs": "--problems two*",
    "noisy-designs": "--problems two*",
    "atoms": "--problems CuAu13",
    "atoms-tuning": "--problems Cu13 --methods kpm",
    "atoms-sizes": "--problems *30*",
    "picks": "--problems branin --methods picks ranks qeubo",
    "panel": "--problems branin --methods named",
    "knobs": "--problems bent",
    "batches": "--problems value/branin",
    "inert": "--problems values/branin duels/branin --methods kpm limit+kind context+voter",
    "honesty": "--problems cone value/cauchy",
    "regimes": "--problems trivial/0 global/0",
    "curvature": "--problems 0",
    "screen": "--problems 10*",
    "fodo": "--methods kpm",
    "slit": "--methods kpm *8*",
    "cutest": "--problems HS1",
    "cutest-constrained": "--problems HS42",
    "interfaces": "--problems gradients/1 --methods one",
    "leaderboard": "--methods kpm-top random asap thompson",
    "judges": "--problems probabilities --methods kpm",
    "embeddings": "--problems informative --methods kpm random",
    "molecules": "--problems water",
    "molecules-prior": "--problems vitamin_c --methods kpm",
    "molecules-hf": "--problems methylamine --methods kpm",
    "cells": "--problems SiC --methods kpm",
    "scans": "--problems mesityl_oxide --methods kpm",
    "bands": "--problems O* --methods kpm",
    "imports": "--problems csv/1000",
    "page-latency": "--methods photographs --problems *1",
}


@pytest.fixture
def tiny(monkeypatch, survey, tmp_path):
    """The budgets are small, and every run is played in this process."""
    begin, find = trials.Trial.__init__, command.find
    monkeypatch.setattr(trials.Trial, "__init__", lambda t, u, budget, seed: begin(t, u, 4, seed))
    monkeypatch.setattr(command, "find", lambda name: replace(find(name), isolated=False))
    short = {"branin": replace(choices.PROBLEMS["branin"], duels=4, gradients=3)}
    few = {name: partial(c.func, *(min(n, 3) for n in c.args)) for name, c in scale.CASES.items()}
    rows = [
        f"{i},{(i + step) % 12},{'left' if i % 3 else 'tie'}" for i in range(12) for step in (1, 5)
    ]
    (tmp_path / "votes.csv").write_text("\n".join(["left,right,winner", *rows]))
    monkeypatch.setenv("KPM_VOTES", str(tmp_path / "votes.csv"))
    sizes = {
        votes: {"MARKS": [6], "DUELS": dict.fromkeys(votes.DUELS, 4)},
        atoms: {"MOST_CALLS": 2, "NOISY_CALLS": 2, "SIZES": dict.fromkeys(atoms.SIZES, (1, 1))},
        batches: {"FUNCTIONS": {"branin": replace(short["branin"], gradients=4)}},
        beam_line: {"ROUNDS": 12},
        calibration: {"ROUNDS": {"duels": 2, "gradients": 2}},
        cars: {"PEOPLE": 3, "HELD_OUT": 1, "DUELS": 10},
        choices: {"PROBLEMS": short, "TURNS": 1},
        fodo: {"ROUNDS": 3},
        games: {
            "LASER_ROUNDS": 4,
            "GROWTH_ROUNDS": 4,
            "TIMED_ROUNDS": 3,
            "LONG_RUN": 20,
            "ACTIONS": 80,
        },
        honesty: {"ROUNDS": dict.fromkeys(honesty.ROUNDS, 1)},
        limits: {"SOLVES": 2, "NOISY_SOLVES": 2, "QUERIES": 2},
        page_latency: {"DUELS": 1, "CLICKS": 1, "PAUSE": 0},
        peers: {"ADAM_TUNING_SEEDS": [1000]},
        scale: {"ROUNDS": 1, "CASES": few},
    }
    for module, constants in sizes.items():
        for name, value in constants.items():
            monkeypatch.setattr(module, name, value)
    with torch.random.fork_rng():
        yield


@pytest.mark.parametrize("name", command.HOMES)
def test_the_suite_runs(name, tiny, tmp_path, capsys):
    suite, folders = command.find(name), ("--results", "--against", "--pictures")
    assert pickle.dumps((suite.play, suite.methods))  # as they are sent to a worker
    places = [f"{option}={tmp_path}" for option in folders]
    command.main([name, "--seeds", "1", *CHOSEN.get(name, "").split(), *places])
    out = capsys.readouterr().out
    assert "| difference |" in out
    assert not suite.picture or (tmp_path / suite.picture[0]).exists()


def test_the_quick_set_has_no_reported_run():
    for name, suite in command.quick().items():
        reported = name not in ("bbob-odd", "atoms-tuning") and command.find(name).runs(name)
        assert suite.runs(name) and not {*suite.runs(name)} & {*(reported or ())}
        assert [*suite.methods] == ["kpm"]
