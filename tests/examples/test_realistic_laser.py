import json

import pytest

from examples.benchmarks.laser import realistic_laser as benchmark
from examples.benchmarks.regret import runs
from kpm.problems import Bench


def test_it_resumes_redoes_only_what_is_asked_and_draws(tmp_path, capsys):
    folder = tmp_path / "realistic-laser"
    common = [
        "--suites",
        "still",
        "drifting",
        "--seeds",
        "1",
        "--rounds",
        "2",
        "--results",
        str(folder),
    ]
    benchmark.main([*common, "--methods", "ids", "hold3", "hold1"])
    assert runs.load(tmp_path) == []
    for key in ("hold1", "hold3"):
        path = folder / f"still-2-{key}-0.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"loss": [70, 7]}))
    benchmark.main([*common, "--methods", "hold3", "--fresh"])
    capsys.readouterr()
    benchmark.main([*common, "--methods", "ids", "hold3", "hold1", "--pictures", str(tmp_path)])
    (kept,) = [line for line in capsys.readouterr().out.splitlines() if "| 77.0" in line]
    assert "1 × screen" in kept
    assert {path.name for path in tmp_path.glob("*.png")} == {
        "bench-still.png",
        "bench-drifting.png",
    }


@pytest.mark.parametrize(
    ("key", "rounds", "power"), [("ucb", 4, 0), ("nelder-mead", 25, 0.8), ("hold2", 3, 0.95)]
)
def test_the_peers_spend_their_rounds_and_align_the_beam(key, rounds, power, monkeypatch):
    if key == "ucb":
        monkeypatch.setattr(benchmark, "LIGHT", -1)  # hand over after three points
    trial = benchmark.BenchTrial(Bench((0.2, -0.1)), rounds, seed=0)
    benchmark.STILL[key].play(trial)
    assert len(trial.queries) == rounds and 1 - trial.regret[-1] > power
