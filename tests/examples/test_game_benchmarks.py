import importlib

import matplotlib.pyplot as plt
import numpy as np
import pytest


@pytest.fixture
def script():
    return lambda name: importlib.import_module(f"examples.benchmarks.games.{name}")


@pytest.mark.parametrize(
    ("name", "arguments", "printed"),
    [
        ("laser_figure", [], "transductive, UCB: 1 ± 0"),
        ("regret_growth", [], "trivial: 0, exponent 0.00"),
        ("regret_growth", ["curvature"], "circle"),
    ],
)
def test_the_figures_are_drawn(script, name, arguments, printed, tmp_path, capsys):
    out = tmp_path / "figure.png"
    script(name).main([*arguments, "--rounds", "4", "--seeds", "2", "--out", str(out)])
    assert printed in capsys.readouterr().out and plt.imread(out).std() > 0


def test_the_growth_games_are_of_their_regimes_and_the_exponent_is_the_slope(script):
    growth = script("regret_growth")
    for regime, (game, _) in growth.STUDIES["regimes"].items():
        assert game.classify().regime == regime
    assert growth.exponent(3 * np.arange(1, 1001) ** 0.6) == pytest.approx(0.6)


def test_the_speed_script_reports_every_case(script, capsys):
    script("game_speed").main(["--rounds", "50", "--actions", "80"])
    out = capsys.readouterr().out
    assert all(part in out for part in ("at the end", "MiB", "8 arms: local"))


def test_the_laser_table_has_a_row_for_each_policy(script, capsys, tmp_path):
    speed = script("laser_speed")
    speed.main(["--rounds", "3", "--runs", "1"])
    rows = [line.split("|")[1:-1] for line in capsys.readouterr().out.splitlines()[2:]]
    assert [row[0].strip() for row in rows] == list(speed.POLICIES)
    assert {tuple(bool(cell.strip()) for cell in row[1:]) for row in rows} == {(True, False) * 2}
    with pytest.raises(SystemExit):
        speed.main(["--authors", str(tmp_path)])
    assert "not a checkout of pm-ids" in capsys.readouterr().err
