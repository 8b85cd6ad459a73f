import re
import sys

import numpy as np
import pytest
import torch
from matplotlib.image import imread
from scipy.optimize import check_grad, minimize

from kpm.app import scenarios
from kpm.app.cli import main

DEMO = sys.modules["kpm.app.cli.demo"]


def test_it_runs_all_three_jobs_and_draws_them(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(DEMO, "SEEDS", 1)
    for name, scenario in scenarios.SCENARIOS.items():
        monkeypatch.setitem(scenarios.SCENARIOS, name, scenario._replace(budget=5))
    assert main(["demo"]) == 0
    assert len(re.findall(r"median \d", capsys.readouterr().out)) == 6
    for job in ("gradient", "duel", "laser"):
        assert imread(tmp_path / "kpm-demo" / f"{job}.png").std() > 0.1


def test_it_reports_the_median_and_the_losses_of_seeds_in_a_row(tmp_path, monkeypatch, capsys):
    run = scenarios.duel(0, 5)
    scenario = scenarios.SCENARIOS["duel"]._replace(
        play=lambda seed, budget: run._replace(ours=[seed**2], theirs=[20])
    )
    monkeypatch.setitem(scenarios.SCENARIOS, "duel", scenario)
    assert main(["demo", "duel", "--seed", "3", "--out", str(tmp_path / "a" / "b")]) == 0
    out = capsys.readouterr().out
    assert "median 25, from 9 to 49" in out and "better in 2 of 5 runs (seeds 3 to 7)" in out
    assert [path.name for path in (tmp_path / "a" / "b").iterdir()] == ["duel.png"]
    assert main(["demo", "lazer"]) == 2
    assert "laser" in capsys.readouterr().err


def test_the_surface_has_its_published_minima():
    energy = scenarios.energy
    assert check_grad(lambda x: energy(x)[0], lambda x: energy(x)[1], [0.1, 0.7]) < 1e-3
    found = [minimize(energy, x, jac=True) for x in ([-0.56, 1.44], [0.62, 0.03], [-0.05, 0.47])]
    assert [each.fun for each in found] == pytest.approx([-146.70, -108.17, -80.77], abs=0.01)
    assert found[0].x == pytest.approx(scenarios.LOWEST, abs=1e-5)


def test_the_gradient_baseline_is_torchs_adam():
    x, low = torch.tensor([0.4, 0.6], dtype=torch.float64), np.full(2, -1.0)
    ours = scenarios.adam(lambda x: scenarios.energy(x)[1], x.numpy().copy(), low, low + 4)
    theirs = torch.optim.Adam([x], 0.2, eps=0)
    for _ in range(8):
        x.grad = torch.tensor(scenarios.energy(x.numpy())[1])
        theirs.step()
        assert next(ours) == pytest.approx(x.numpy())
