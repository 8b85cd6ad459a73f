"""Several outputs under a known objective."""

import math

import numpy as np
import pytest
import torch

import kpm
from kpm.study.internal import core_of
from kpm.surrogates.outputs.game import ascend
from kpm.surrogates.outputs.outliers import Errors

BOX = {"a": (-1, 1), "b": (0, 4)}
TARGET = kpm.Match({"x": 0.5, "width": 0.2}, norm=1)


def see(p):
    return [2 * p["a"] + 0.1 * p["b"], 0.2 + 0.3 * (p["b"] - 1) + 0.05 * p["a"] ** 2]


def jacobian(p):
    return [[2, 0.1], [0.1 * p["a"], 0.3]]


def miss(params):
    return np.abs(np.subtract(see(params), [0.5, 0.2])).sum()


def screen(**options):
    return kpm.Outputs(["x", "width"], **options)


def run(study, rounds, read=lambda query: see(query.params), **options):
    return study.optimize(read, rounds, progress=False, **options)


@pytest.mark.parametrize("goal", ["cumulative", "best", "local"])
def test_a_target_is_matched_in_few_readings(goal):
    study = kpm.Study(BOX, screen(), objective=TARGET, goal=goal, seed=0)
    best = run(study, 10)
    assert miss(best.params) < 2e-3 and abs(best.mean - miss(best.params)) < 3 * best.std + 1e-4
    assert not any("could not" in each.reason for each in study.history)


def test_a_jacobian_on_a_logarithmic_axis_predicts_a_neighbour():
    space = {"a": (-1, 1), "b": kpm.Real(0.1, 4, log=True)}
    study = kpm.Study(space, screen(with_gradient=True, noise=0), objective=TARGET)
    at, near = {"a": 0.3, "b": 2.0}, {"a": 0.31, "b": 2.02}
    study.add(at, (see(at), {"width": jacobian(at)[1], "x": {"b": 0.1, "a": 2}}))
    found = [study.predict(near, output=name).mean[0] for name in ("x", "width")]
    assert found == pytest.approx(see(near), abs=3e-4)


def test_the_posterior_of_an_output_is_that_of_its_dense_kernel():
    study, rng = kpm.Study(BOX, screen(noise=0.05), objective=TARGET), np.random.default_rng(0)
    for a, b in rng.random((7, 2)):
        study.add({"a": a, "b": b}, rng.normal(see({"a": a, "b": b}), 0.05))
    with core_of(study).fitted({}) as now:
        process, x = now.fit.process, torch.tensor(np.vstack([now.fit.data.points, [0.2, 0.9]]))
        at = process.project(x[-1:])
        found = at.mean[0, 0].item(), process.covariance(at, at)[0, 0, 0].item()
    z, v = process.frame(x).numpy(), process.variances[0].numpy()
    scale, centre = process.scale[0, 0].item(), process.centre[0, 0].item()
    apart = np.square(z[:, None] - z).sum(2)
    k = v[0] + z * v[1:3] @ z.T + v[3] * (z @ z.T) ** 2 + v[4] * np.exp(-apart / 0.18)
    noise = (0.05 / scale) ** 2 + v[6] * np.square(z[:-1]).sum(1) ** 3
    weights = np.linalg.solve(k[:-1, :-1] + np.diag(noise), k[-1, :-1])
    y = np.array([each.result[0] for each in study.history]) - centre
    expected = centre + weights @ y, scale**2 * (k[-1, -1] - weights @ k[-1, :-1])
    assert found == pytest.approx(expected, rel=1e-4)
    k = scale**2 * (k[:-1, :-1] + np.diag(noise))
    weights = np.linalg.solve(k[1:, 1:], k[0, 1:])
    misfit = (y[0] - weights @ y[1:]) ** 2 / (k[0, 0] - weights @ k[0, 1:])
    each = [process.errors, *(Errors.of(np.arange(7), y, 0 * y, k, left) for left in ([], [0]))]
    assert [errors.misfit[0, 0] for errors in each] == pytest.approx([misfit] * 3, rel=1e-4)


def test_an_ascent_follows_the_kinks_of_a_norm():
    rng = np.random.default_rng(0)
    slopes = torch.tensor(rng.normal(size=(20, 5, 3)) * [1, 10, 0.1])
    y = -(torch.tensor(rng.uniform(-0.1, 0.1, (20, 1, 5))) @ slopes)[:, 0]
    room = torch.full((20, 5), 0.3).double()
    _, best = ascend(lambda y: (-y.abs().sum(-1), -y.sign()), y, slopes, -room, room, rng)
    assert (best / y.abs().sum(1)).median() > -0.03


def test_two_screens_that_each_miss_an_output_find_the_target_together():
    kinds = [kpm.Outputs([name], name=f"{name} screen", noise=0) for name in ("x", "width")]
    study = kpm.Study(BOX, kinds, objective=TARGET, goal="best", seed=0)
    best = run(study, 18, lambda query: [see(query.params)[query.feedback != "x screen"]])
    assert miss(best.params) < 0.02


def test_a_meter_informs_the_outputs():
    kinds = [kpm.Value(noise=0.01), screen(noise=0.01, invasive=True)]
    study, far = kpm.Study(BOX, kinds, objective=lambda out: out["x"]), {"a": 0.9, "b": 3.0}
    for params in ({"a": 0, "b": 1}, {"a": 0.1, "b": 1}, {"a": 0, "b": 1.2}):
        study.add(params, see(params), feedback="outputs")
    before = study.predict(far, output="x")
    study.add(far, see(far)[0] + 0.2, feedback="value")
    after = study.predict(far, output="x")
    assert after.std < 0.02 < before.std / 5 and after.mean == pytest.approx(2.3, abs=0.02)


def test_production_runs_once_the_screen_has_found_the_peak():
    def power(out):
        return torch.exp(-((out["x"] - 0.5) ** 2 + (out["width"] - 0.2) ** 2) / 0.02)

    def read(query):
        outputs = dict(zip(["x", "width"], torch.tensor(see(query.params)), strict=True))
        return float(power(outputs)) if query.feedback == "value" else see(query.params)

    kinds = [kpm.Value(noise=0.02), screen(noise=0.005, invasive=True)]
    study = kpm.Study(BOX, kinds, objective=power, start={"a": 0, "b": 1.5}, seed=0)
    run(study, 16, read)
    assert sum(each.result for each in study.history[-6:] if each.feedback == "value") > 4.5


@pytest.mark.parametrize("goal", ["best", "local"])
def test_a_limit_on_an_output_needs_no_reading_of_its_own(goal):
    feedback = kpm.Outputs(["mass", "stress"], with_gradient=True, noise=0)
    study = kpm.Study(
        {"a": (0.5, 3), "b": (0.5, 3)}, feedback, objective="mass", maximize=False, goal=goal,
        constraints=kpm.Limit("stress", high=2), start={"a": 2, "b": 2.5}, seed=0,
    )  # fmt: skip

    def solve(query):
        a, b = query.params.values()
        return [a + b, 1 / a + 1 / b], [[1, 1], [-1 / a**2, -1 / b**2]]

    a, b = run(study, 12, solve).params.values()
    assert 1 / a + 1 / b < 2.0001 and a + b < 2.01
    assert list(study.export_table()).count("stress") == 1


def test_a_safe_limit_on_an_output_and_a_largest_step_are_kept():
    study = kpm.Study(
        BOX, screen(noise=0.001), objective=TARGET, start={"a": -0.2, "b": 1.5}, seed=0,
        constraints=kpm.Limit("x", high=0.3, safe=True), max_step={"a": 0.1},
    )  # fmt: skip
    best = run(study, 14)
    assert max(each.result[0] for each in study.history) <= 0.3 and miss(best.params) < 0.3
    assert np.abs(np.diff([each.params["a"] for each in study.history])).max() <= 0.1 + 1e-9


def test_a_drift_is_followed_along_a_clock():
    study = kpm.Study(BOX | {"t": kpm.Clock()}, screen(noise=0.002), objective=TARGET, seed=0)
    for t in range(18):
        query = study.ask(context={"t": t})
        study.tell(query, np.add(see(query.params), [0.03 * t, 0]))
    assert abs(study.history[-1].result[0] - 0.5) < 0.03


def test_a_batch_spreads_out():
    study = kpm.Study(BOX, screen(noise=0.01), objective=TARGET, goal="best", seed=0)
    run(study, 2)
    assert len({tuple(query.params.values()) for query in study.ask(4)}) == 4


def test_a_study_is_stored_and_goes_through_a_table(tmp_path):
    largest = kpm.Match({"x": 0.5, "width": 0.2}, norm=math.inf)
    study = kpm.Study(BOX, screen(), objective=largest, storage=tmp_path / "s.db", seed=0)
    run(study, 4)
    study.add({"a": 0, "b": 0}, {"x": 0, "width": None})
    assert kpm.Study.load(tmp_path / "s.db").best() == study.best()
    study.export_table(tmp_path / "s.csv")
    (twin := kpm.Study(BOX, screen(), objective=largest)).import_table(tmp_path / "s.csv")
    assert [each.result for each in twin.history] == [each.result for each in study.history]


def test_a_function_is_given_again(tmp_path):
    kpm.Study(BOX, screen(), objective=lambda out: out["x"], storage=tmp_path / "s.db")
    with pytest.raises(ValueError, match="give it again as objective="):
        kpm.Study.load(tmp_path / "s.db")
    assert kpm.Study.load(tmp_path / "s.db", objective=lambda out: out["x"]).ask().id == 1


@pytest.mark.parametrize(
    ("feedback", "objective", "words"),
    [
        (screen(), None, "with several outputs"),
        (screen(), kpm.Match({"y": 0}), "'y'"),
        (screen(), lambda out: out["y"], "with the keys"),
        (screen(), lambda out: out["x"].sum(), "the same shape"),
        ([screen(), kpm.Duel()], TARGET, "cannot inform the outputs"),
        (kpm.Value(), TARGET, "kpm.Outputs"),
    ],
)
def test_what_cannot_work_is_refused(feedback, objective, words):
    with pytest.raises(ValueError, match=words):
        kpm.Study(BOX, feedback, objective=objective)


@pytest.mark.parametrize("goal", ["best", "local"])
def test_a_prior_chooses_the_first_setting_and_describe_says_so(goal):
    study = kpm.Study(BOX, screen(), objective=TARGET, goal=goal, prior=miss, seed=0)
    assert "only chooses the first setting" in study.describe() and miss(study.ask().params) < 0.3


@pytest.mark.parametrize("noise", [0.005, None])
@pytest.mark.parametrize("goal", ["best", "local"])
@pytest.mark.parametrize(("number", "factors"), [(3, [1, 1000]), (9, [1, 1000]), (11, [-1, 1])])
def test_a_mistyped_output_is_outvoted(number, factors, goal, noise, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "s.db"
    study = kpm.Study(BOX, screen(noise=noise), objective=TARGET, goal=goal, seed=0, storage=path)

    def read(query):
        return rng.normal(see(query.params), 0.005) * (factors if query.id == number else 1)

    best = run(study, 28 if (number, goal) == (3, "local") else 16, read)  # its only look that way
    assert miss(best.params) < 0.02 and best.mean < 0.03
    if goal == "best":  # a local model may have moved away from it
        assert best.note == f"Outvoted: query {number} disagrees with the rest."
    study.ask()
    assert kpm.Study.load(path).best() == study.best()


def filled(feedback, count=16, **options):
    study, rng = kpm.Study(BOX, feedback, seed=0, **options), np.random.default_rng(0)
    for a, b in rng.random((count, 2)) * [0.5, 2]:
        study.add(at := {"a": a, "b": b}, rng.normal(see(at), 0.005), feedback="outputs")
    return study


def test_an_outvoted_result_is_as_if_it_had_not_been_told_and_hides_no_second():
    clean, study = (filled(screen(noise=0.005), objective=TARGET) for _ in range(2))
    for at in ({"a": 0.2, "b": 1}, {"a": 0.4, "b": 0.5}):
        study.add(at, np.multiply(see(at), [1, 1000]))
        study.retract(study.ask())
        found, expected = (each.predict(at, output="width") for each in (study, clean))
        assert found.mean == pytest.approx(expected.mean, abs=1e-3) and found.std < 0.005
    assert study.best().note.count("Outvoted") == 2 and "Outvoted" not in clean.best().note


@pytest.mark.parametrize("real", [True, False])
def test_a_surprising_best_is_read_again(real):
    study, at = filled(screen(noise=0.005), objective="width"), {"a": 0.25, "b": 1.0}
    study.add(at, [see(at)[0], 3.0])
    query = study.ask()
    assert query.params == at and "query 17 disagrees" in query.reason
    study.tell(query, [see(at)[0], 3.0 if real else see(at)[1]])
    assert study.predict(at).mean[0] == pytest.approx(3.0 if real else see(at)[1], abs=0.3)


def test_a_mistyped_meter_or_slope_is_outvoted():
    study = filled([screen(noise=0.005), kpm.Value()], 3, objective=TARGET)
    sloped = kpm.Study(BOX, screen(with_gradient=True), objective=TARGET)
    for i, (a, b) in enumerate(np.random.default_rng(1).random((9, 2))):
        at, slip = {"a": a, "b": b}, 100 if i == 4 else 1
        study.add(at, slip * miss(at), feedback="value")
        sloped.add(at, (see(at), np.multiply(jacobian(at), [[slip, 1], [1, 1]])))
    for each, number in ((study, 8), (sloped, 5)):
        assert f"Outvoted: query {number} " in each.best().note
        assert miss(each.best().params) < 0.05


def wavy(p):
    return [math.sin(4 * p["a"]) + 0.2 * p["b"], 0.3 * math.cos(2 * p["b"]) + 0.1 * p["a"]]


def wavy_slopes(p):
    return [[4 * math.cos(4 * p["a"]), 0.2], [0.1, -0.6 * math.sin(2 * p["b"])]]


def machine(p):
    """It differs from its model by gains and offsets."""
    return np.multiply(wavy(p), [1.2, 0.9]) + np.array([0.1, -0.05])


def told_of_the_machine(prior, count, space=BOX, **options):
    study = kpm.Study(space, screen(noise=0.001), objective=TARGET, prior=prior, seed=0, **options)
    for a, b in np.random.default_rng(0).random((count, 2)) * [2, 3] + [-1, 0.5]:
        study.add(at := {"a": a, "b": b}, machine(at))
    return study


def error_of(study, output="x"):
    points = [{"a": a, "b": b} for a in (-0.7, -0.2, 0.3, 0.7) for b in (1, 2, 3)]
    truth = np.array([machine(each)[int(output != "x")] for each in points])
    return np.abs(study.predict(points, output=output).mean - truth).mean()


@pytest.mark.parametrize(
    "prior",
    [
        wavy,
        lambda p: torch.tensor(wavy(p), dtype=torch.float64),
        lambda p: {"x": wavy(p)[0]},
        lambda p: (np.array(wavy(p)), np.array(wavy_slopes(p))),
        lambda p: ({"x": wavy(p)[0], "width": None}, {"x": wavy_slopes(p)[0]}),
    ],
)
def test_a_prior_that_returns_outputs_is_their_mean_with_a_factor(prior):
    study = told_of_the_machine(prior, 7)
    assert error_of(study) < 0.02 and error_of(told_of_the_machine(None, 7)) > 0.2
    factor = float(study.describe().partition("the prior times ")[2].split()[0])
    assert factor == pytest.approx(1.2, abs=0.03)
    assert len(study.ask(2)) == 2 and "could not" not in study.history[-1].reason


def test_a_prior_of_the_objective_is_the_mean_of_the_output_that_it_is():
    study = kpm.Study(BOX, screen(noise=0.001), objective="x", prior=lambda p: wavy(p)[0])
    for a, b in np.random.default_rng(0).random((7, 2)) * [2, 3] + [-1, 0.5]:
        study.add(at := {"a": a, "b": b}, machine(at))
    assert error_of(study) < 0.02


@pytest.mark.parametrize("prior", [wavy, lambda p: (wavy(p), wavy_slopes(p))])
def test_the_slope_under_a_prior_is_that_of_the_mean(prior):
    study = told_of_the_machine(prior, 5, {"a": (-1, 1), "b": kpm.Real(0.1, 4, log=True)})
    with core_of(study).fitted({}) as now:
        x, steps = np.array([[0.3, 0.8]]), 1e-5 * np.eye(2)
        expected = (now.fit.mean(x + steps) - now.fit.mean(x - steps)) / 2e-5
        assert now.fit.mean_and_slope(x)[1][0] == pytest.approx(expected, abs=0.01)


def test_a_prior_is_the_mean_of_a_jacobian_too():
    study = kpm.Study(BOX, screen(with_gradient=True, noise=0), objective=TARGET, prior=wavy)
    for at in ({"a": -0.6, "b": 1}, {"a": 0.1, "b": 2}, {"a": 0.5, "b": 3}):
        study.add(at, (machine(at), np.multiply(wavy_slopes(at), [[1.2], [0.9]])))
    assert error_of(study) < 0.02


def fails_on_the_right(p):
    if p["a"] > 0.1:
        raise RuntimeError("no closed orbit")
    return see(p)


@pytest.mark.parametrize("goal", ["best", "local"])
@pytest.mark.parametrize("prior", [wavy, lambda p: -1000 * np.array(see(p)), fails_on_the_right])
def test_a_wrong_or_failing_prior_does_not_stop_the_search(prior, goal):
    start = {"a": -0.2, "b": 1.5}
    study = kpm.Study(BOX, screen(), objective=TARGET, goal=goal, prior=prior, start=start, seed=0)
    assert miss(run(study, 14).params) < 0.01


def test_a_prior_of_outputs_is_given_again_or_only_its_table_is_left(tmp_path):
    study = told_of_the_machine(wavy, 7, storage=tmp_path / "s.db")
    study.ask()
    assert kpm.Study.load(tmp_path / "s.db", prior=wavy).best() == study.best()
    assert "prior times" not in kpm.Study.load(tmp_path / "s.db").describe()


@pytest.mark.parametrize(("returned", "words"), [({"y": 1}, "'y'"), ([1, 2, 3], "must return")])
def test_a_prior_with_other_outputs_is_refused(returned, words):
    with pytest.raises(ValueError, match=words):
        kpm.Study(BOX, screen(), objective=TARGET, prior=lambda p: returned)
