import re
import sys
from functools import partial

import numpy as np
import pytest
import torch
from matplotlib.image import imread

from kpm.app import scenarios
from kpm.app.cli import main
from kpm.problems import FUNCTIONS, Function, Laser


@pytest.fixture
def short(monkeypatch):
    for name, scenario in scenarios.SCENARIOS.items():
        monkeypatch.setitem(scenarios.SCENARIOS, name, partial(scenario, budget=4))


def test_it_runs_all_three_jobs_and_draws_them(short, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0
    out, err = capsys.readouterr()
    assert err.count("4/4") == out.count("found") == 3
    truths = np.array(re.findall(r"true optimum +x = +(\S+), y = +(\S+)", out), dtype=float)
    assert FUNCTIONS["camel"].regret(truths[0]) < 1e-3
    assert FUNCTIONS["branin"].regret(truths[1]) < 1e-3
    assert truths[2] == pytest.approx(Laser.random(0).centre, abs=1e-3)
    for job in ("gradient", "duel", "laser"):
        assert imread(tmp_path / "kpm-demo" / f"{job}.png").std() > 0.1


def test_it_runs_one_job_into_a_folder(tmp_path, monkeypatch, capsys):
    def run(scenario, picture):
        picture.write_text(str(scenario.study.seed))

    monkeypatch.setattr(sys.modules["kpm.app.cli.demo"], "_run", run)
    assert main(["demo", "duel", "--seed", "3", "--out", str(tmp_path / "a" / "b")]) == 0
    assert {p.name: p.read_text() for p in (tmp_path / "a" / "b").iterdir()} == {"duel.png": "3"}
    assert main(["demo", "lazer"]) == 2
    assert "laser" in capsys.readouterr().err


def test_the_gradient_baseline_is_torchs_adam(monkeypatch):
    monkeypatch.setattr(Function, "noisy_gradient", lambda u, x, rng: u.gradient(x))
    scenario, u = scenarios.gradient(0, budget=8), FUNCTIONS["camel"]
    scenario.study.add({"x": 0.4, "y": 0.6}, [1, 1])
    x = torch.tensor([0.4, 0.6], dtype=torch.float64)
    adam = torch.optim.Adam([x], 0.05, eps=0, maximize=True)
    for regret in scenario.baseline():
        assert regret == pytest.approx(u.regret(x.numpy()))
        x.grad = torch.tensor(u.gradient(x.numpy()))
        adam.step()
