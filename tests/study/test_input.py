"""Bad input names its cause and changes nothing. Awkward input just works."""

import math

import numpy as np
import pandas as pd
import pytest
import torch
from gpytorch.kernels import MaternKernel, RBFKernel

import kpm
from tests.study.helpers import BOX, answer, hill, play, settings

MIDDLE = {"x": 0.5, "y": 0.5}
VALUE = kpm.Value()


class Hasty(kpm.Value):
    def __init__(self):
        self.name = "hasty"


class Named(kpm.Value):
    def __init__(self, *names):
        super().__init__()
        self.names = names

    def fields(self, reals):
        return [kpm.Numbers(name) for name in self.names]


def items(**columns):
    return kpm.Items(pd.DataFrame(columns, index=["p", "q"]))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: kpm.Real(0, 1, log=True), "positive bounds"),
        (lambda: kpm.Real(1, 10, 0.5), "log must be True or False"),
        (lambda: kpm.Real(0, 1, step=2), "step 2.0 must"),
        (lambda: kpm.Integer(0, 2.5), "whole number"),
        (lambda: kpm.Integer(0, 2**63), "15 digits"),
        (lambda: kpm.Choice("abc"), "needs a list"),
        (lambda: kpm.Choice({"a", "b"}), "needs a list"),
        (lambda: kpm.Choice(["a", "a"]), "listed twice"),
        (lambda: kpm.Choice([1, None]), "option None"),
        (lambda: kpm.Choice([1, math.inf]), "finite"),
        (lambda: kpm.Choice(range(10**9)), "2 to 2,000"),
        (lambda: kpm.Items([1, 2]), "DataFrame"),
        (lambda: items(size=[1, None]), "'q' has no finite 'size'"),
        (lambda: items(day=pd.to_datetime(["2020", "2021"])), "'day' holds times"),
        (lambda: kpm.Items(pd.DataFrame(np.eye(2), columns=["a", "a"])), "two columns named 'a'"),
        (lambda: kpm.Gradient({"x", "y"}), "wrt must be a list"),
        (lambda: kpm.Choice([1, "1"]), "'1' is listed twice"),
        (lambda: kpm.Choice(["a", " a"]), "'a' is listed twice"),
        (lambda: kpm.Gradient(True), "wrt must be a list"),
        (lambda: kpm.Numbers("trace", (2, 0)), "a length of trace"),
        (lambda: kpm.Numbers("trace", 3, columns=["t"]), "3 different columns"),
        (lambda: kpm.Numbers("trace", 2, columns=["t", "t"]), "2 different columns"),
        (lambda: kpm.Items(pd.DataFrame({1: [1, 2], "1": [2, 1]})), "two columns named"),
        (lambda: kpm.Study(BOX, Hasty()), "must call super"),
        (lambda: kpm.Linear([1, 1], upper=1), "dict by parameter name"),
        (lambda: kpm.Linear({"x": 1}), "a limit"),
        (lambda: kpm.Linear({"x": 1}, 2, 1), "lower not above upper"),
        (lambda: kpm.Value(cost=0), "cost must be positive"),
        (lambda: kpm.Duel(reward="both"), "'average' or 'first'"),
        (lambda: kpm.Duel(likelihood="logit"), "'probit' or"),
        (lambda: kpm.Screen([[0, 1], [0]]), "all of one length"),
        (lambda: kpm.Screen(np.zeros((1100, 1100, 1))), "exceed the limit"),
        (lambda: kpm.Stencil([[0], [1]], [1]), "one weight for each row"),
    ],
)
def test_a_bad_part_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"space": {}}, "empty"),
        ({"space": {"t": kpm.Context((0, 1))}}, "empty"),
        ({"space": [(0, 1)]}, "dict of names"),
        ({"space": {"x": (1, 0)}}, "'x'.*low below high"),
        ({"space": {"x": (0, math.inf)}}, "'x'.*finite"),
        ({"space": {"x": (0, math.nan)}}, "'x'.*finite"),
        ({"space": {"x": ["red", "blue"]}}, "'x' must be .*Choice"),
        ({"space": {"x": np.array(1.0)}}, "'x' must be"),
        ({"space": {1: (0, 1)}}, "name must be text"),
        ({"feedback": Named("value", "Value")}, "named's column 'Value' collides"),
        ({"feedback": Named("note")}, "named's column 'note' collides"),
        ({"space": {"a b": (0, 1), "a  b": (0, 1)}}, "'a  b' collides"),
        ({"space": {"Value": (0, 1)}}, "'Value' collides"),
        ({"space": {f"x{i}": (0, 1) for i in range(2001)}}, "limit of 2,000"),
        ({"space": {"c": kpm.Choice(range(2000)), "x": (0, 1)}}, "limit of 2,000"),
        ({"feedback": kpm.Duel}, r"such as kpm.Duel\(\)"),
        ({"feedback": []}, "no feedback observes"),
        ({"feedback": kpm.Silent()}, "no feedback observes"),
        ({"feedback": [VALUE, VALUE]}, "share a name"),
        ({"feedback": kpm.Value(noise=-1)}, "no standard deviation"),
        ({"feedback": kpm.Duel(noise=1)}, "no standard deviation"),
        ({"feedback": kpm.Gradient(noise=[1, 2, 3])}, "noise.*length 2"),
        ({"feedback": kpm.Gradient(["z"])}, "unknown real parameter 'z'"),
        ({"feedback": kpm.Gradient(), "space": {"n": kpm.Integer(0, 3)}}, "needs real parameters"),
        ({"feedback": kpm.Screen([[0, 0, 1]])}, "3 columns"),
        ({"feedback": [VALUE, kpm.Screen([[0, 1]])], "maximize": False}, "downtime="),
        ({"feedback": [kpm.Gradient(), kpm.Gradient(name="g", invasive=True)]}, "level"),
        ({"feedback": kpm.Gradient(), "kernel": MaternKernel(0.5)}, "Matern"),
        ({"kernel": RBFKernel(ard_num_dims=3)}, "2 columns|3"),
        ({"kernel": "rbf"}, "GPyTorch kernel"),
        ({"policy": "ucb"}, "policy must be"),
        ({"maximize": "min"}, "maximize must be True or False"),
        ({"goal": "simple"}, "'cumulative' or 'best'"),
        ({"seed": -1}, "seed must be"),
        ({"device": "nowhere"}, "device 'nowhere'"),
        ({"objective": hill}, "Stencil"),
        ({"constraints": ["x < 1"]}, "Linear or a function"),
        ({"constraints": kpm.Linear({"z": 1}, 0)}, "unknown numeric parameter 'z'"),
        ({"max_step": 0.1}, "max_step must be a dict"),
        ({"max_step": {"x": 0}}, "never let x move"),
        ({"start": {"x": 0}}, "'y' is missing"),
    ],
)
def test_a_bad_study_is_refused_and_leaves_no_file(changes, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        kpm.Study(**{"space": BOX, "feedback": VALUE, **changes}, storage=tmp_path / "s.db")
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Query 1 is done, 2 retracted, 3 failed, and 4 to 7 are pending, one of each kind."""
    kinds = [VALUE, kpm.Gradient(with_value=True), kpm.Duel(), kpm.Silent()]
    path = tmp_path_factory.mktemp("input") / "s.db"
    study = kpm.Study(BOX, kinds, storage=path, start=MIDDLE)
    study.add(MIDDLE, 1, feedback="value")
    study.retract(study.add(MIDDLE, 2, feedback="value"))
    study.fail(study._core.enter([MIDDLE], "value"))
    for kind in kinds:
        study._core.enter([MIDDLE] * kind.points, kind.name)
    return study, path


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda s: s.tell(4, math.nan), "NaN.*fail"),
        (lambda s: s.tell(4, -math.inf), "finite"),
        (lambda s: s.tell(4, 10**400), "finite"),
        (lambda s: s.tell(4, "1.5"), "must be a number"),
        (lambda s: s.tell(4, True), "must be a number"),
        (lambda s: s.tell(4, [1, 2]), "must be a number"),
        (lambda s: s.tell(4), "no reading.*fail"),
        (lambda s: s.tell(5, 1.0), r"told as \(value, gradient\)"),
        (lambda s: s.tell(5, (1, [1, 2, 3])), "length 2"),
        (lambda s: s.tell(5, (1, np.array([1, np.nan]))), r"gradient\[y\] is NaN.*None"),
        (lambda s: s.tell(5, (1, np.array([1, np.inf]))), r"gradient\[y\] must be finite"),
        (lambda s: s.tell(5, (1, {"x": 1})), "'y' is missing"),
        (lambda s: s.tell(5, (1, {"x": 1, "y": 1, "z": 1})), "unknown.*'z'"),
        (lambda s: s.tell(5, (None, [None, None])), "no reading"),
        (lambda s: s.tell(6, 1), "'a', 'b' or 'tie'"),
        (lambda s: s.tell(7, 1), "observes nothing"),
        (lambda s: s.tell(8, 1), "unknown query id 8"),
        (lambda s: s.tell("4", 1), "unknown query id '4'"),
        (lambda s: s.tell(True, 1), "unknown query id"),
        (lambda s: s.tell(1, 1), "already done.*correct"),
        (lambda s: s.tell(2, 1), "already retracted"),
        (lambda s: s.tell(3, 1), "already failed"),
        (lambda s: s.tell(kpm.Study(BOX, VALUE).add(MIDDLE, 1), 1), "another study"),
        (lambda s: s.fail(1), "already done"),
        (lambda s: s.retract(2), "already retracted"),
        (lambda s: s.add(MIDDLE, 1), "say which kind"),
        (lambda s: s.add(MIDDLE, 1, feedback="vale"), "unknown feedback 'vale'"),
        (lambda s: s.add({**MIDDLE, "z": 0}, 1, feedback="value"), "unknown parameter 'z'"),
        (lambda s: s.add({"x": 0}, 1, feedback="value"), "'y' is missing"),
        (lambda s: s.add({"x": 0, "y": math.nan}, 1, feedback="value"), "y must be finite"),
        (lambda s: s.add({"x": 0, "y": 1e9}, 1, feedback="value"), "far from"),
        (lambda s: s.add([0, 0], 1, feedback="value"), "dict by parameter name"),
        (lambda s: s.add(MIDDLE, "a", feedback="duel"), "other="),
        (lambda s: s.add(MIDDLE, 1, other=MIDDLE, feedback="value"), "no second point"),
        (lambda s: s.ask(-1), "n must be"),
        (lambda s: s.ask(10**6), "n must be"),
        (lambda s: s.ask(context={"t": 1}), "unknown context 't'"),
        (lambda s: s.predict([{"x": 0}]), "'y' is missing"),
        (lambda s: s.add(MIDDLE, 1, feedback=["value"]), "unknown feedback"),
        (lambda s: s.import_table("t.csv", rename=["x"]), "rename must be a dict"),
        (lambda s: s.predict(0.5), "dict by parameter name"),
        (lambda s: s.set_bounds({"x": (1, 0)}), "'x'.*low below high"),
        (lambda s: s.set_bounds({"x": 2}), r"'x' as \(low, high\)"),
        (lambda s: s.set_bounds({"z": (0, 1)}), "unknown numeric parameter 'z'"),
        (lambda s: s.set_bounds({"x": (0, 1e-9)}), "far from"),
        (lambda s: s.optimize(answer, 0), "budget must be"),
        (lambda s: s.optimize(None, 1), "evaluate must be a function"),
        (lambda s: s.optimize(answer, 1, workers=4), "needs executor="),
        (lambda s: s.optimize(answer, 1, executor=4), "concurrent.futures.Executor"),
        (lambda s: s.optimize(answer, 1, tolerance=0), "tolerance must be positive"),
    ],
)
def test_a_bad_call_changes_nothing(mixed, act, message):
    study, path = mixed
    before = study.history, path.read_bytes()
    with pytest.raises(ValueError, match=message):
        act(study)
    assert (study.history, path.read_bytes()) == before


@pytest.mark.parametrize(
    "gradient",
    [
        (1, 2),
        {"y": 2, "x": 1},
        np.array([1, 2]),
        np.float32([1, 2]),
        torch.tensor([1.0, 2.0], requires_grad=True),
        [np.float32(1), torch.tensor(2)],
        pd.Series({"y": 2, "x": 1}),
        pd.Series([1, 2]),
    ],
)
def test_numbers_come_in_any_container(gradient):
    told = kpm.Study(BOX, kpm.Gradient()).add(pd.Series({"y": 1, "x": np.float32(0.5)}), gradient)
    assert repr((told.params, told.result)) == "({'x': 0.5, 'y': 1.0}, [1.0, 2.0])"


def test_masked_entries_are_missing():
    told = kpm.Study(BOX, kpm.Gradient()).add(MIDDLE, np.ma.array([1.0, 2.0], mask=[True, False]))
    assert told.result == [None, 2.0]


def test_what_is_handed_out_can_be_changed_freely():
    study = kpm.Study(BOX, kpm.Gradient(), seed=0)
    query = study.ask()
    asked = dict(query.params)
    query.params["x"] = study.pending[0].params["y"] = 9
    study.tell(query.id, [1, 2]).result[0] = study.observations[0].result[1] = 9
    assert (study.history[0].params, study.history[0].result) == (asked, [1, 2])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("kind", "result"),
    [
        (kpm.Gradient(), [0, 0]),
        (kpm.Gradient(with_value=True, noise=0), (7, [0, 0])),
        (kpm.Value(noise=0), 1e9),
        (kpm.Hessian(), [[0, 0], [0, 0]]),
        (kpm.Duel(), "tie"),
    ],
)
def test_a_flat_function_is_explored(kind, result):
    study = kpm.Study(BOX, kind, seed=0)
    assert len(np.unique(settings(play(study, 5, lambda _: result)), axis=0)) == 5
    assert math.isfinite(study.best().regret)


@pytest.mark.filterwarnings("error")
def test_exact_readings_may_repeat_and_even_disagree():
    study = kpm.Study(BOX, kpm.Value(noise=0), seed=0)
    for x, value in [(0.2, 1), (0.2, 1), (0.2 + 1e-11, 1), (0.8, 2), (0.8, 4)]:
        study.add({"x": x, "y": 0.5}, value)
    mean = study.predict([{"x": 0.2, "y": 0.5}, {"x": 0.8, "y": 0.5}]).mean
    assert mean == pytest.approx([1, 3], abs=0.05)


@pytest.mark.filterwarnings("error")
def test_contradictory_duels_fit_silently(capfd, caplog):
    study = kpm.Study(BOX, kpm.Duel(), seed=0)
    a, b, c = ({"x": x, "y": 0.5} for x in (0.1, 0.5, 0.9))
    for i in range(20):
        study.add(a, "b" if i % 4 == 0 else "a", other=b)
    for first, second in [(b, c), (c, a), (a, a)]:
        study.add(first, "a", other=second)
    at_a, at_b = study.predict([a, b]).mean
    play(study, 1)
    assert at_a > at_b
    assert (*capfd.readouterr(), caplog.text) == ("", "", "")


@pytest.mark.parametrize("maximize", [True, False])
def test_an_optimum_in_a_corner_is_returned_exactly(maximize):
    space = {"x": (0.1, 0.7), "y": kpm.Real(3e-5, 0.3, log=True)}
    study = kpm.Study(space, kpm.Gradient(), maximize=maximize, seed=0)
    play(study, 8, lambda query: [-5, 0.3 / query.params["y"]])
    assert study.best().params == ({"x": 0.1, "y": 0.3} if maximize else {"x": 0.7, "y": 3e-5})


def test_the_callers_torch_settings_neither_matter_nor_change():
    before = torch.get_rng_state(), np.random.get_state()[1].copy()
    expected = play(kpm.Study(BOX, kpm.Duel(), seed=0), 5)
    with torch.inference_mode():
        assert play(kpm.Study(BOX, kpm.Duel(), seed=0), 5) == expected
    assert torch.equal(before[0], torch.get_rng_state())
    assert (before[1] == np.random.get_state()[1]).all()
    assert torch.get_default_dtype() is torch.float32


def test_a_failed_fit_keeps_the_last_good_values(monkeypatch):
    def diverge(*_, **__):
        raise torch.linalg.LinAlgError("not positive definite")

    study = kpm.Study(BOX, VALUE, seed=0)
    play(study, 5)
    study.ask()
    before = study.model.covar_module.state_dict()
    monkeypatch.setattr("kpm.models.fitting.minimize", diverge)
    play(study, 3)
    torch.testing.assert_close(study.model.covar_module.state_dict(), before)
