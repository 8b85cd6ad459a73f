"""Corrections, undo and failures with readings, from the command line."""

import sys

import kpm
from kpm.app.cli import main
from tests.app.test_cli import cli  # noqa: F401


def results():
    return [(each.id, each.result) for each in kpm.Study.load("s.db").observations]


def test_undo_takes_back_corrections_and_results_in_turn(cli):  # noqa: F811
    cli("new s.db --feedback value --param x=0:1")
    cli("add s.db 1 --param x=0.1"), cli("add s.db 7 --param x=0.7")
    cli("tell s.db 1 2.0 --replace"), cli("tell s.db 1 3.0 --replace")
    for left in ([(1, 3), (2, 7)], [(1, 2), (2, 7)], [(1, 1), (2, 7)], [(1, 1)]):
        assert results() == left
        cli("undo s.db")
    assert "no result to undo" in cli("undo s.db", fails=True)
    cli("tell s.db 2 8 --replace")
    assert results() == [(2, 8)]
    assert cli("undo s.db")[0]["status"] == "retracted"


def test_a_correction_is_no_move(cli):  # noqa: F811
    study = kpm.Study({"x": (0, 1)}, kpm.Value(), max_step={"x": 0.1}, seed=0, storage="s.db")
    study.add({"x": 0.1}, 0.1), study.add({"x": 0.77}, 0.77)
    cli("tell s.db 1 0.11 --replace")
    assert abs(cli("ask s.db")["params"]["x"] - 0.77) <= 0.1


def test_undo_says_whose_vote_it_takes_back(cli, capsys):  # noqa: F811
    cli("new s.db --feedback duel --param x=0:1")
    for name in ("Ann", "bo", "cy"):
        cli(f"add s.db a --param x=0 --other x=1 --voter {name}")
    assert cli("undo s.db --voter ann")[0]["id"] == 1
    assert "no result by Ann" in cli("undo s.db --voter ann", fails=True)
    assert "not answered by cy" in cli("undo s.db 2 --voter cy", fails=True)
    main(["undo", "s.db"])
    assert "query 3 by cy retracted" in capsys.readouterr().out


def test_a_failure_keeps_its_readings_and_can_be_corrected(cli):  # noqa: F811
    cli("new s.db --feedback value --param x=0:1 --context t=0:40 --limit loss=:0.2")
    cli("ask s.db --context t=20")
    assert cli("fail s.db 1 dump --reading loss=5")["readings"] == {"loss": 5}
    told = cli("tell s.db 1 2 --replace --context t=35")
    assert (told["status"], told["params"]["t"], told["readings"]) == ("done", 35, {"loss": 5})
    assert "--replace" in cli("fail s.db 1", fails=True)
    assert cli("fail s.db 1 --replace")["status"] == "failed"
    program = [sys.executable, "-S", "-c", """print('[NaN, {"loss": 7}]')"""]
    cli("run s.db --budget 1 --context t=20 --", *program, fails=True)
    assert kpm.Study.load("s.db").history[-1].readings == {"loss": 7}
