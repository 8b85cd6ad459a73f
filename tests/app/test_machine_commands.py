"""A clock, a calibration and the way back, from the command line."""

import json
import shlex
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import kpm
from tests.app.test_cli import cli  # noqa: F401


def test_a_clock_a_calibration_and_a_position(cli):  # noqa: F811
    offsets = np.linspace(-1, 1, 41)
    Path("study.toml").write_text(
        f"""
        clock = "time"
        feedback = ["value", {{ kind = "screen", offsets = {offsets.tolist()}, calibration = 1 }}]
        max_step = {{ x = 0.1 }}
        params = {{ x = [-1, 1] }}
        """
    )
    assert cli("new s.db --config study.toml")["space"]["time"]["type"] == "Clock"
    for x in (0.0, 0.4):
        image = json.dumps(np.exp(-50 * (x - offsets - 0.2) ** 2).tolist())
        cli(f"add s.db --feedback screen --param x={x} --param time=now", image)
    assert cli("calibration s.db")["screen"][0][0] == pytest.approx(-1, abs=0.1)
    before = time.time()
    cli("position s.db x=-0.9")
    params = cli("ask s.db --context time=now")["params"]
    assert params["x"] <= -0.8 and params["time"] >= before
    assert "takes no bounds" in cli("new t.db --config study.toml --clock x", fails=True)


def test_a_fatal_exit_stops_a_run_and_restores(cli):  # noqa: F811
    kpm.Study({"x": (0, 1)}, kpm.Value(), start={"x": 0.25}, storage="s.db")
    back = shlex.join([sys.executable, "-c", "open('back', 'w').write(input())"])
    command = ["--restore", back, "--", sys.executable, "-c", "raise SystemExit(3)"]
    assert "exit status 3" in cli("run s.db --budget 5 --fatal 3", *command, fails=True)
    assert json.loads(Path("back").read_text()) == {"x": 0.25}
    assert [each.status for each in kpm.Study.load("s.db").history] == ["failed"]


def test_outputs_a_limit_on_one_and_a_read_back(cli):  # noqa: F811
    Path("study.toml").write_text(
        """
        feedback = { kind = "outputs", names = ["u", "v"] }
        objective = { targets = { u = 1 }, norm = 1 }
        params = { x = [-1, 1] }
        """
    )
    assert not cli("new s.db --config study.toml --limit v=:5")["maximize"]
    for x in (-0.5, 0.0, 0.3, 0.6):
        cli("ask s.db")
        number = kpm.Study.load("s.db").pending[0].id
        cli(f"tell s.db {number} --param x={x}", json.dumps({"u": 2 * x, "v": x}))
    assert cli("best s.db")["params"]["x"] == pytest.approx(0.5, abs=0.02)
    kpm.plot.report(kpm.Study.load("s.db"), "report.html")
    assert "for a target of 1" in Path("report.html").read_text()
