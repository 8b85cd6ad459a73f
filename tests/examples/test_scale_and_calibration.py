import numpy as np
import pytest
import torch

from examples.benchmarks import scale
from examples.benchmarks.quality import calibration


@pytest.mark.parametrize("name", scale.CASES)
def test_every_case_is_timed(name, monkeypatch):
    case = scale.CASES[name]
    monkeypatch.setattr(scale, "ROUNDS", 1)
    assert min(case.func(*(min(size, 4) for size in case.args))) > 0


def test_draws_have_the_covariance_of_their_kernel():
    with torch.random.fork_rng():
        f = calibration.Draw(2, 1.0, np.random.default_rng(0))
    steps = np.random.default_rng(1).normal(0, 0.2, (6, 2))
    covariance = np.cos(steps @ f.waves.T) @ f.weights**2 / 2
    expected = f.kernel(torch.tensor(steps), torch.zeros(1, 2).double()).to_dense().detach()
    assert covariance == pytest.approx(expected[:, 0], abs=0.1 * f.kernel.outputscale.item())


def test_calibration_prints_a_row_for_each_kind_told_and_learned(monkeypatch, capsys):
    monkeypatch.setattr(calibration, "ROUNDS", {"duels": 3, "gradients": 2})
    with torch.random.fork_rng():
        calibration.main(["--functions", "1"])
    rows = capsys.readouterr().out.splitlines()[2:]
    assert [0 <= float(row.split("|")[2].split()[0]) <= 1 for row in rows] == [True] * 4
