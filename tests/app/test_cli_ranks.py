"""`kpm rank`, and the goals of ranks on the command line."""

from pathlib import Path

from kpm.app.cli import main
from tests.app.test_cli import cli  # noqa: F401

# ruff: noqa: F811

VOTES = ["<b>,mint,left", "mint,black,left", "black,<b>,right"] * 12 + ["mint,mint,tie"]


def test_a_table_becomes_a_leaderboard_a_report_and_a_study(cli, capsys):
    Path("v.csv").write_text("\n".join(["left,right,winner", *VOTES]))
    found = cli("rank v.csv --top 2 --report v.html --save v.db")
    assert (found["votes"], found["skipped"], found["groups"]) == (36, 1, 1)
    rows = [(r["item"], r["rank_low"], r["rank_high"], round(r["p_top"])) for r in found["ranking"]]
    assert rows == [("<b>", 1, 1, 1), ("mint", 2, 2, 1), ("black", 3, 3, 0)]
    page = Path("v.html").read_text("utf-8")
    assert "likely place" in page and "among the best" in page and "<b>&lt;b&gt;</b>" in page
    assert cli("status v.db")["goal"] == "top:2" and cli("ask v.db")["id"] == 37
    assert "exists already" in cli("rank v.csv --save v.db", fails=True)
    main(["rank", "v.csv"])
    assert "36 votes on 3 items, from left, right, winner." in capsys.readouterr().out


def test_groups_that_never_met_are_pointed_out(cli):
    Path("v.csv").write_text("winner,loser,voter\nw,x,Ann\ny,z,ann\nw,x,bo")
    assert cli("rank v.csv --save v.db")["groups"] == 2
    assert "['Ann', 'bo']" in cli("best v.db --voter cy", fails=True)


def test_goals_and_probabilities_from_options_and_settings(cli):
    made = cli("new a.db --feedback duel --param tea=green,black,mint --goal ranking")
    assert made["goal"] == "ranking" and cli("ask a.db")["id"] == 1
    assert cli("tell a.db 1 0.8")["result"] == 0.8
    Path("s.toml").write_text('goal = "top:2"\nfeedback = "duel"\nparams.n.options = [1, 2, 3]')
    cli("new b.db --config s.toml"), cli("add b.db a --param n=3 --other n=1")
    assert cli("best b.db")["ranking"][0]["p_top"] > 0.7
    assert "all of them" in cli("new c.db --config s.toml --goal top:3", fails=True)
    assert not Path("c.db").exists()
