"""Picks, ranks, voters and added parameters on the command line."""

import sys

import kpm
from kpm.app.cli import main
from tests.app.test_cli import cli  # noqa: F401

# ruff: noqa: F811

THREE = "--param tea=mint --param tea=green --param tea=black"


def test_a_panel_ranks_teas(cli, capsys):
    cli("new s.db --feedback rank:k=3 --param tea=green,black,mint,white --seed 0")
    query = cli("ask s.db --voter ann")
    assert len(query["points"]) == 3 and query["voter"] == "ann"
    assert cli("tell s.db 1 2")["result"] == [2]
    assert cli("tell s.db 1 tie --replace")["voter"] == "ann"
    for _ in range(4):
        assert cli(f"add s.db 0,2 {THREE} --voter bo")["result"] == [0, 2]
    assert "once for each of 3" in cli("add s.db 0 --param tea=mint", fails=True)
    ranking = cli("best s.db --top 2")["ranking"]
    assert len(ranking) == 2 and ranking[0]["params"] == {"tea": "mint"}
    assert cli("best s.db --compare tea=mint --against tea=green --voter bo")["probability"] > 0.8
    assert "'ann', 'bo'" in cli("best s.db --voter cy", fails=True)
    main(["best", "s.db", "--top", "3"]), main(["ask", "s.db"])
    out = capsys.readouterr().out
    assert "p(best)" in out and "and 1 more" in out and "  2: tea=" in out


def test_a_program_picks_among_all_points(cli):
    cli("new s.db --feedback pick:k=2 --param x=0:1 --context hour=0:24 --seed 0")
    added = cli("add s.db 1 --param x=0.1 --param x=0.2 --param hour=9")
    assert added["points"] == [{"x": 0.1, "hour": 9}, {"x": 0.2, "hour": 9}]
    script = "import json, sys; print(len(json.load(sys.stdin)['points']) - 1)"
    cli("run s.db --budget 1 --context hour=9 --", sys.executable, "-c", script)
    assert [o.result for o in kpm.Study.load("s.db").observations] == [1, 1]


def test_limits_are_declared_and_read(cli, tmp_path):
    (tmp_path / "s.toml").write_text('limits = [{ name = "loss", high = 0.2 }]')
    cli("new s.db --config s.toml --feedback value --param x=0:1")
    cli("add s.db 3 --param x=0.5 --reading loss=0.07 --noise 0.5")
    told = cli("tell s.db 1 4 --replace")
    assert (told["result"], told["readings"], told["noise"]) == (4, {"loss": 0.07}, 0.5)
    code = """print('[1, {"loss": 2}]' if '"id": 2' in input() else 1)"""
    cli("run s.db --budget 2 --", sys.executable, "-S", "-c", code)
    read, unread = kpm.Study.load("s.db").history[-2:]
    assert read.readings == {"loss": 2} and '[RESULT, {"loss": 0.5}]' in unread.note


def test_a_limit_a_start_an_angle_and_a_prior_as_options_or_settings(cli, tmp_path):
    space = {"a": kpm.Real(0, 360, periodic=True), "t": (288, 288)}
    (tmp_path / "in").mkdir()
    old = kpm.Study(space, kpm.Value(), storage="in/old.db")
    old.add({"a": 9, "t": 288}, 1), old.add({"a": 99, "t": 288}, 2)
    (tmp_path / "in/s.toml").write_text('prior = "old.db"\nstart = { a = 1, t = 288 }')
    new = "--feedback value --param a=0:360:periodic --param t=288:288"
    limits = [kpm.Limit("loss", high=0.2, safe=True), kpm.Limit("q", -1, 1, with_gradient=True)]
    for file, more in (("s.db", "--config in/s.toml"), ("t.db", "--prior in/old.db --start t=288")):
        cli(f"new {file} {new} {more} --start a=5 --limit loss=:0.2:safe --limit q=-1:1:gradient")
        same = {"constraints": limits, "start": {"a": 5, "t": 288}, "storage": file}
        assert kpm.Study(space, kpm.Value(), **same)._core.definition.prior
    assert "cannot read --limit" in cli(f"new u.db {new} --limit loss=0.2", fails=True)
    assert "no study at" in cli(f"new u.db {new} --prior none.db", fails=True)


def test_a_parameter_is_added(cli):
    cli("new s.db --feedback value --param x=0:1")
    cli("add s.db 3 --param x=0.5")
    assert "one of" in cli("add-param s.db leaf=green,black --was red", fails=True)
    cli("add-param s.db leaf=green,black --was Black")
    assert cli("add-param s.db cold=-9:0 --was -4 --context")["space"]["cold"]["context"]
    assert kpm.Study.load("s.db").history[0].params == {"x": 0.5, "leaf": "black", "cold": -4}
