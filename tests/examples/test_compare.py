import dataclasses
import json

import numpy as np
import pytest
import torch

from examples.benchmarks.regret import compare, peers, report, suites, trials
from kpm.problems import FUNCTIONS


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The command, with its results and docs under tmp_path."""
    monkeypatch.setattr(compare, "RESULTS", tmp_path / "results")
    monkeypatch.setattr(compare, "DOCS", tmp_path / "docs")
    return lambda arguments, *more: compare.main([*arguments.split(), *map(str, more)])


def stored(method, problem, final, regret):
    fields = {"suite": "duels", "method": method, "problem": problem, "final": final}
    return fields | {"regret": regret, "ms": [5, 7], "hardware": "a CPU", "versions": {"torch": 2}}


def test_it_resumes_and_rewrites_only_its_own_blocks(run, tmp_path, capsys):
    page = tmp_path / "docs" / "benchmarks.md"
    page.parent.mkdir()
    kept = "<!-- duels -->\nkept\n<!-- /duels -->"
    page.write_text(f"Before\n<!-- gradients -->\nstale\n<!-- /gradients -->\nAfter\n{kept}\n")
    run("--methods lbfgsb --problems branin --seeds 1 --results", tmp_path / "results")
    assert "stale" in page.read_text()
    capsys.readouterr()

    run("--methods lbfgsb --problems branin --seeds 2")
    progress = capsys.readouterr().err
    assert "seed 1" in progress and "seed 0" not in progress
    results = [json.loads(path.read_text()) for path in tmp_path.glob("results/*/*/*")]
    assert [len(result["regret"]) for result in results] == [30, 30]
    before, table, after = page.read_text("utf-8").replace("/grad", "grad").split("<!-- gradients")
    assert before == "Before\n" and kept in after and "stale" not in table
    assert report.number(np.mean([sum(result["regret"]) for result in results])) in table
    assert (tmp_path / "results" / "gradients.png").exists()


def test_a_failed_run_is_reported_and_the_rest_go_on(run, tmp_path, monkeypatch):
    idle = suites.Method("peers", "idle", lambda trial: [0.5, 0.5])
    monkeypatch.setitem(suites.GRADIENTS, "adam", idle)
    with pytest.raises(SystemExit, match="1 of 2 runs failed"):
        run("--methods adam lbfgsb --problems branin --seeds 1 --results", tmp_path)
    assert [path.parent.name for path in tmp_path.rglob("*.json")] == ["lbfgsb"]


def test_a_choice_of_no_runs_is_refused(run, capsys):
    with pytest.raises(SystemExit):
        run("--suites laser --methods adam")
    assert "no chosen suite" in capsys.readouterr().err


def test_the_table_shows_a_loss_like_a_win():
    results = [
        *(stored("kpm", "branin", 0.1, regret) for regret in ([1, 1], [3, 3])),
        stored("kpm", "camel", 0.1, [4, 4]),
        stored("pairwise-eubo", "branin", 0.1, [16, 16]),
        stored("pairwise-eubo", "camel", 0.1, [2, 2]),
    ]
    lines = report.blocks(report.grouped(results))["duels"].splitlines()
    assert lines[2:] == [  # the second ratio is √(4/32 · 8/4)
        "| kpm | 0.100±0.000<br>4.00±2.00 | 0.100<br>8.00 | 1.00<br>0.500 | 6.00 | 2, 1 |",
        "| PairwiseGP + EUBO | 0.100<br>32.0 | 0.100<br>4.00 | 1.00<br>1.00 | 6.00 | 1 |",
    ]


def test_a_duel_costs_the_average_of_its_points():
    u = FUNCTIONS["branin"]
    trial = trials.FunctionTrial(u, budget=1, seed=0)
    assert trial.duel(u.argmax, np.zeros(2)) == "a"
    assert trial.regret == pytest.approx([(308.1291 - 0.3979) / 51.25353 / 2])
    with pytest.raises(trials.BudgetSpent):
        trial.gradient(u.argmax)


@pytest.mark.parametrize("suite", ["shifted-duels", "shifted-gradients"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_shift_moves_the_optimum_and_keeps_its_value(suite, name):
    u = FUNCTIONS[name]
    points = np.random.default_rng(0).random((2000, u.dim))
    before = u.value(points)
    moved = [suites.SUITES[suite].start(name, seed).problem for seed in range(12)]
    for v in moved:
        assert v.maximum == pytest.approx(u.maximum, abs=1e-7)
        assert v.regret(points).min() > 0 and np.abs(v.argmax - 0.5).max() < 0.451
    assert np.ptp([v.argmax for v in moved], axis=0).min() > 0.5
    assert suites.SUITES[suite].start(name, 0).problem.argmax == pytest.approx(moved[0].argmax)
    assert np.array_equal(u.value(points), before)


def test_the_gpytorch_peer_ignores_its_zero_values():
    x = np.random.default_rng(0).random((12, 2))
    slope = torch.tensor([[1.0, -1.0]] * 12, dtype=torch.float64)
    model = peers.GradientGP(torch.from_numpy(x), slope).eval()
    mean = model(torch.tensor([[0.3, 0.5], [0.7, 0.5]]).double()).mean[:, 0].detach()
    assert float(mean[1] - mean[0]) == pytest.approx(0.4, abs=0.04)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("suite", "method"),
    [
        (name, key)
        for name, suite in suites.SUITES.items()
        for key in (suite.methods if name in suites.DEFAULT_SUITES else ["kpm"])
        if key not in {"screens-1", "screens-4", "screens-8"}
    ],
)
def test_every_method_spends_its_budget_and_recommends(suite, method, monkeypatch):
    monkeypatch.setattr(peers, "ADAM_TUNING_SEEDS", [1000])
    short = dataclasses.replace(FUNCTIONS["branin"], duels=4, gradients=5)
    monkeypatch.setitem(FUNCTIONS, "branin", short)
    monkeypatch.setattr(suites, "LASER_ROUNDS", 4)
    suite = suites.SUITES[suite]
    trial = suite.start(suite.problems[0], 0)
    recommendation = suite.methods[method].play(trial)
    assert trial.left == 0 and min(trial.regret) > -1e-9
    assert trial.problem.regret(recommendation) > -1e-9
