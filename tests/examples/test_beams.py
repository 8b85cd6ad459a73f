import pytest

from examples.benchmarks import beams
from kpm.problems import Bench


@pytest.mark.parametrize(
    ("key", "rounds", "power"), [("ucb", 4, 0), ("nelder-mead", 25, 0.8), ("hold2", 3, 0.95)]
)
def test_the_peers_spend_their_rounds_and_align_the_beam(key, rounds, power, monkeypatch):
    if key == "ucb":
        monkeypatch.setattr(beams, "LIGHT", -1)  # hand over after three points
    trial = beams.BenchTrial(Bench((0.2, -0.1)), rounds, seed=0)
    beams.STILL[key](trial)
    assert len(trial.queries) == rounds and 1 - trial.regret[-1] > power
