"""The commands that make, drive and inspect a study, and `kpm run` on small programs."""

import io
import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

import kpm
from kpm.app.cli import main
from tests.conftest import ROOT

posix = pytest.mark.skipif(os.name != "posix", reason="needs sh and process groups")


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in a fresh folder, and gives its JSON or, if it `fails`, its one line."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))

    def call(line, *more, fails=False):
        name, *arguments = shlex.split(line)
        status, (out, err) = main([name, "--json", *arguments, *more]), capsys.readouterr()
        if fails:
            assert status and not out and err.startswith("kpm: ") and err.count("\n") == 1
            return err
        assert status == 0, err
        return json.loads(out)

    return call


@pytest.fixture
def study(cli):
    """s.db, in which queries 1 and 2 are pending."""
    cli("new s.db --feedback value --param x=-1:1 --seed 0")
    study = kpm.Study.load("s.db")
    for x in (0.25, 0.5):
        study._core.enter([{"x": x}], None)
    return study


def process(*arguments):
    """The stdout of a separate `kpm`, and the modules that it imported."""
    command = [sys.executable, "-X", "importtime", "-m", "kpm", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return done.stdout, {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


def ask_apart():
    """It must warn of nothing but linear_operator's use of the deprecated `torch.jit.script`."""
    strict = ["-W", "error", "-W", "ignore:`torch.jit.script` is:DeprecationWarning"]
    command = [sys.executable, *strict, "-m", "kpm", "ask", "s.db", "--json"]
    return json.loads(subprocess.check_output(command))


def test_separate_asks_and_tells_give_the_queries_of_one_process(cli):
    cli("new s.db --feedback duel --param sugar=0:30 --param heat=80:96 --seed 7")
    whole = kpm.Study({"sugar": (0, 30), "heat": (80, 96)}, kpm.Duel(), seed=7)
    for number in range(1, 7):
        # Every command opens the file afresh. The last also has an interpreter of its own.
        got = cli("ask s.db") if number < 6 else ask_apart()
        query = whole.ask()
        assert got.pop("points") == [got["params"], got["other"]]
        assert got == {
            "id": number,
            "feedback": "duel",
            "params": query.params,
            "other": query.other,
        }
        winner = "ab"[abs(query.params["sugar"] - 12) > abs(query.other["sugar"] - 12)]
        whole.tell(query, winner)
        cli(f"tell s.db {number} {winner}")
    assert len({str(o.points) for o in whole.observations}) == 6
    assert cli("best s.db") == {**vars(whole.best()), "mean": None, "std": None}


@pytest.mark.parametrize(
    ("line", "shown"), [("--help", "demo"), ("status s.db", "x=0.25"), ("tell s.db 1 -2", "-2")]
)
def test_quick_commands_import_nothing_heavy(study, line, shown):
    out, modules = process(*line.split())
    assert shown in out and "kpm.app.cli" in modules
    assert not modules & {"torch", "scipy", "pandas", "matplotlib"}


@pytest.mark.parametrize("text", ["-1.5", "-1e-3", "-.5", "+3", "-7"])
def test_signed_numbers_are_results(cli, study, text):
    assert cli(f"tell s.db 1 {text}")["result"] == float(text)
    assert cli(f"add s.db {text} --param x=-0.5")["params"] == {"x": -0.5}
    assert [o.result for o in study.observations] == [float(text)] * 2


def test_json_results_come_as_an_argument_or_on_stdin(cli, monkeypatch):
    cli("new s.db --feedback gradient:with_value=true --feedback duel --param x=0:1 --param y=0:1")
    add = "add s.db --param x=0 --param y=1 --feedback"
    assert cli(f"{add} gradient", '[-1, {"y": 2, "x": null}]')["result"] == [-1, [None, 2]]
    monkeypatch.setattr("sys.stdin", io.StringIO("[3, [4, 5]]\n"))
    assert cli(f"{add} gradient -")["result"] == [3, [4, 5]]
    assert cli(f"{add} duel B --other x=1 --other y=0")["other"] == {"x": 1, "y": 0}


def test_undo_goes_back_in_the_order_told(cli, study):
    cli("tell s.db 2 5")
    cli("fail s.db 1 'no beam'")
    assert [cli("undo s.db")[0][key] for key in ("note", "result")] == ["no beam", 5]
    assert "no result to undo" in cli("undo s.db", fails=True)
    assert cli("status s.db")["counts"] == {"done": 0, "failed": 0, "pending": 0, "retracted": 2}


def test_a_result_is_replaced_whole_or_not_at_all(cli, study):
    cli("tell s.db 1 0")
    assert "--replace" in cli("tell s.db 1 50", fails=True)
    cli("tell s.db 1 fifty --replace", fails=True)
    assert [o.result for o in study.observations] == [0]
    cli("tell s.db 1 50 --replace")
    assert [(o.id, o.params, o.result) for o in study.observations] == [(1, {"x": 0.25}, 50)]


def test_contexts_are_given_by_name(cli):
    cli("new s.db --feedback value --param x=0:1 --context t=-5:5 --context rig=1,2")
    assert "context 't' is missing" in cli("ask s.db", fails=True)
    queries = cli("ask s.db -n 2 --context t=-1.5 --context rig=2")
    assert [(q["id"], q["params"]["t"], q["params"]["rig"]) for q in queries] == [
        (1, -1.5, 2),
        (2, -1.5, 2),
    ]
    assert cli("status s.db")["pending"] == queries
    cli("tell s.db 1 3")
    assert cli("best s.db --context t=4 --context rig=1")["params"]["t"] == 4


def test_tables_go_in_and_out(cli, study):
    Path("old.csv").write_text("x;Yield;who\n0,1;1,5;me\n0,75;;me\n")
    imported = cli("import s.db old.csv --rename yield=value")
    assert (imported["done"], imported["failed"], imported["ignored"]) == (1, 1, ["who"])
    assert cli("export s.db all.xlsx") == {"rows": 4}
    assert pd.read_excel("all.xlsx").set_index("id").value.dropna().to_dict() == {3: 1.5}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("status none.db", "there is no study at"),
        ("tell s.db 9 1", "unknown query id 9"),
        ("tell s.db one 1", "Invalid value"),
        ("tell s.db 1 1,5", "must be a number, not '1,5'"),
        ("tell s.db 1 nan", "with kpm fail"),
        ("tell s.db 1", "no reading"),
        ("undo s.db 1 9", "unknown query id 9"),
        ("add s.db 1 --param x=1,000", "must be a number"),
        ("ask s.db --context x", "expected NAME=VALUE"),
        ("best s.db", "no result yet"),
        ("import s.db none.csv", "there is no table at"),
        ("export s.db s.db", "the study itself"),
        ("export s.db t.pdf", "must end in .csv"),
        ("run s.db --budget 1 -- 'python -V'", "not a program"),
        ("new s.db --feedback duel --param x=0:1", "exists already"),
        ("new t.db --feedback duel", "give --param"),
        ("new t.db --feedback dual --param x=0:1", "unknown feedback 'dual'"),
        ("new t.db --feedback value:bins=3 --param x=0:1", "'bins'"),
        ("new t.db --feedback screen --param x=0:1", "'offsets'"),
        ("new t.db --feedback value --param x=1:0", "parameter 'x': bounds"),
        ("new t.db --feedback value --param x=0,5:1", "cannot read x=0,5:1"),
        ("new t.db --feedback value --param x=0:1:lg", "cannot read"),
        ("new t.db --feedback value --param x=0:1 --param x=0:2", "given twice"),
        ("new t.db --feedback value --param value=0:1", "collides"),
    ],
)
def test_an_error_is_one_line_and_changes_nothing(cli, study, line, message):
    before = Path("s.db").read_bytes()
    assert message in cli(line, fails=True)
    assert Path("s.db").read_bytes() == before and os.listdir() == ["s.db"]


def test_options_make_the_study_that_python_makes(cli):
    cli(
        "new s.db --feedback Gradient:noise=0.1,with_value=true --minimize --goal best --seed 3 "
        "--param a=-5:-1 --param b=1e-5:1:log --param c=1:8:int --param d=0:2:0.5 "
        "--param 'e=dark roast, 007,2,0.5'"
    )
    space = {"a": (-5, -1), "b": kpm.Real(1e-5, 1, log=True), "c": kpm.Integer(1, 8)}
    space |= {"d": kpm.Real(0, 2, step=0.5), "e": kpm.Choice(["dark roast", "007", 2, 0.5])}
    kind = kpm.Gradient(with_value=True, noise=0.1)
    assert kpm.Study(space, kind, maximize=False, goal="best", storage="s.db").seed == 3


CONFIG = """
seed = 1
downtime = -1
feedback = ["value", { kind = "screen", offsets = [[0, 0], [0.1, 0]], cost = 2 }]
objective = { offsets = [[0, 0], [0, 0.1]], weights = [1, 2] }
policy = { gap = "confidence" }
constraints = [{ coefficients = { x = 1, y = 1 }, upper = 1.5 }]
max_step = { x = 0.1 }
start = { x = 0, y = 0 }
[params]
x = [0, 1]
y = { low = 0, high = 2 }
[contexts]
rig = { options = ["a", "b"] }
"""


def test_a_settings_file_makes_the_study_that_python_makes(cli):
    Path("s.toml").write_text(CONFIG, encoding="utf-8-sig", newline="\r\n")
    cli("new s.db --config s.toml --seed 2")
    study = kpm.Study(
        {"x": (0, 1), "y": (0, 2), "rig": kpm.Context(kpm.Choice(["a", "b"]))},
        [kpm.Value(), kpm.Screen([[0, 0], [0.1, 0]], cost=2)],
        objective=kpm.Stencil([[0, 0], [0, 0.1]], [1, 2]),
        downtime=-1,
        policy=kpm.IDS(gap="confidence"),
        constraints=kpm.Linear({"x": 1, "y": 1}, upper=1.5),
        max_step={"x": 0.1},
        start={"x": 0, "y": 0},
        storage="s.db",
    )
    assert study.seed == 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seed", "sede", "unknown setting sede"),
        ("seed = 1", 'maximize = "false"', "setting maximize: Input should be a valid boolean"),
        ("seed = 1", "seed = 1,5", "line 2"),
        ("x = [0, 1]", 'x = ["a", "b"]', "options"),
        (", high = 2", "", "parameter 'y'"),
    ],
)
def test_a_bad_setting_is_named(cli, old, new, message):
    Path("s.toml").write_text(CONFIG.replace(old, new))
    assert message in cli("new s.db --config s.toml", fails=True)
    assert not Path("s.db").exists()


def test_items_come_from_a_table_beside_the_settings(cli):
    Path("tea").mkdir()
    Path("tea/t.csv").write_text("Teas\nName;Price;Leaf;Pic\nA;1,5;green;a.png\nB;2;black;b.png\n")
    Path("tea/s.toml").write_text('[params.tea]\nitems = "t.csv"\nindex = "name"\npictures = "pic"')
    tea = cli("new s.db --config tea/s.toml --feedback duel")["space"]["tea"]
    assert tea["options"] == ["A", "B"] and tea["pictures"][1] == str(Path.cwd() / "tea/b.png")
    assert [column for _, column in tea["features"]] == [[1.5, 2], [0, 1], [1, 0]]
    assert cli("new t.db --param name=@tea/t.csv --feedback duel")["space"]["name"]["options"]


def python(code):
    return sys.executable, "-S", "-c", f"import json, sys; q = json.load(sys.stdin); {code}"


@pytest.mark.parametrize("workers", [1, 2])
def test_run_passes_queries_and_arguments_as_they_are(cli, workers):
    cli("new s.db --feedback gradient --param x=-1:1")
    code = "assert sys.argv[1:] == ['$(a); *', '--json']; print('hi'); "
    code += "print([q['params']['x']], '\\n')"
    best = cli(f"run s.db --budget 3 --workers {workers} --", *python(code), "$(a); *", "--json")
    told = kpm.Study.load("s.db").observations
    assert len(told) == 3 and all(o.result == [o.params["x"]] for o in told)
    assert -1 <= best["params"]["x"] <= 1


def test_run_goes_on_after_crashes_and_output_that_is_no_result(cli):
    cli("new s.db --feedback value --param x=-1:1")
    code = "print([7, 'nan', 'diverged', '', 5][q['id'] - 1]); sys.exit(3 * (q['id'] == 1))"
    cli("run s.db --budget 5 --", *python(code))
    history = kpm.Study.load("s.db").history
    assert [o.status for o in history] == ["failed"] * 4 + ["done"]
    assert "exit status 3" in history[0].note and "'diverged'" in history[2].note


@posix
def test_a_program_that_cannot_start_fails_no_query(cli):
    cli("new s.db --feedback value --param x=-1:1")
    Path("script").write_text("#!/no/such/interpreter\n")
    Path("script").chmod(0o755)
    assert "cannot start" in cli("run s.db --budget 2 -- ./script", fails=True)
    assert [o.status for o in kpm.Study.load("s.db").history] == ["pending"]


def beating():
    """Whether anything still appends to the file `beats`."""
    time.sleep(0.1)
    size = Path("beats").stat().st_size
    time.sleep(0.3)
    return Path("beats").stat().st_size > size


HEART = "(for i in $(seq 200); do echo >> beats; sleep 0.05; done) &"


@posix
def test_a_time_out_fails_the_query_and_ends_the_programs_children(cli):
    cli("new s.db --feedback value --param x=-1:1")
    cli("run s.db --budget 2 --timeout 1 -- sh -c", f"[ -e beats ] || {{ {HEART} wait; }}; echo 1")
    first, second = kpm.Study.load("s.db").history
    assert "no result after 1 s" in first.note and second.result == 1
    assert not beating()


@posix
@pytest.mark.parametrize("name", ["INT", "TERM"])
def test_a_stopped_run_ends_its_program_and_the_next_takes_up_the_query(cli, name):
    cli("new s.db --feedback value --param x=-1:1")
    program = f"{HEART} sleep 0.3; kill -{name} {os.getpid()}; wait"
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        status = main(["run", "s.db", "--budget", "2", "--", "sh", "-c", program])
    except SystemExit as stop:
        status = stop.code
    finally:
        signal.signal(signal.SIGINT, before)
    assert status == 128 + signal.Signals[f"SIG{name}"] and not beating()
    cli("run s.db --budget 1 -- echo 4")
    assert [o.result for o in kpm.Study.load("s.db").history] == [4]


def test_the_message_on_a_kinds_options_shows_a_spelling_that_works(cli):
    message = cli("new s.db --param x=0:1 --feedback value:name=rough", fails=True)
    example = message.partition("as in ")[2]
    assert cli(f"new s.db --param x=0:1 --feedback {example}")["feedback"] == ["slope"]
