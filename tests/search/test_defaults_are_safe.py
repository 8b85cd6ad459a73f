"""Studies with no option set, in cases where a plausible default would mislead."""

import numpy as np
import pytest
from gpytorch.kernels import MaternKernel
from scipy.stats import qmc

import kpm


@pytest.mark.parametrize("kind", [kpm.Duel(), kpm.Pick(3), kpm.Rank(3)])
def test_the_favourite_is_asked_in_every_place(kind):
    study, places = kpm.Study({"n": kpm.Choice([*"abcd"])}, kind, goal="best", seed=0), set()
    for _ in range(16):
        query = study.ask()
        names = [point["n"] for point in query.points]
        order = np.argsort(names).tolist()
        study.tell(query, {"duel": "abc"[order[0]], "pick": order[0], "rank": order}[kind.name])
        places |= {names.index("a")} if "a" in names and query.id > 5 else set()
    assert places == set(range(kind.points))


def test_a_judge_who_likes_the_left_does_not_make_a_study_sure_of_a_loser():
    for seed in range(3):
        rng = np.random.default_rng(seed)
        utility = dict(enumerate(rng.permutation(np.linspace(0, 2, 12))))
        study = kpm.Study({"n": kpm.Choice([*utility])}, kpm.Duel(), goal="best", seed=seed)
        for _ in range(40):
            query = study.ask()
            a, b = (utility[point["n"]] for point in query.points)
            study.tell(query, "a" if rng.normal(a - b + 1.5, 0.5) > 0 else "b")
        leader = study.ranking().iloc[0]
        assert utility[leader.name] == 2 or leader.p_best < 0.7


def test_a_duel_that_earns_its_first_point_keeps_the_favourite_there():
    study = kpm.Study({"n": kpm.Choice([*"abc"])}, kpm.Duel(reward="first"), seed=0)
    for _ in range(12):
        query = study.ask()
        a, b = (point["n"] for point in query.points)
        study.tell(query, "a" if a < b else "b")
    assert [record.params["n"] for record in study.observations[-5:]] == ["a"] * 5


@pytest.mark.parametrize(("downtime", "stops"), [(None, range(4)), (0, range(12, 21))])
def test_a_negative_objective_stops_production_only_if_that_is_said_to_be_better(downtime, stops):
    kinds = [kpm.Value(), kpm.Gradient(invasive=True)]
    study = kpm.Study({"x": (0, 1)}, kinds, downtime=downtime, seed=0)
    for _ in range(20):
        off = (query := study.ask()).params["x"] - 0.3
        study.tell(query, -1 - off**2 if query.feedback == "value" else [-2 * off])
    assert sum(record.feedback == "gradient" for record in study.observations) in stops
    assert study.best().params["x"] == pytest.approx(0.3, abs=0.02)


def test_the_regret_is_that_of_a_dense_sample_of_the_posterior():
    (kernel := MaternKernel()).lengthscale = 0.2
    cube, rng = dict.fromkeys("xyz", (0, 1)), np.random.default_rng(0)
    study = kpm.Study(cube, kpm.Value(noise=0.1), kernel=kernel, fit=False, seed=0)
    for x in rng.random((10, 3)):
        study.add(dict(zip(cube, x, strict=True)), rng.normal())
    best, dense = study.best(), (1.2 * qmc.Sobol(3, seed=0).random(2048) - 0.1).clip(0, 1)
    with study._core.fitted({}) as now:
        values = now.fit.sample(np.vstack([[*best.params.values()], dense]), 256, rng)
    assert best.regret == pytest.approx((values.max(1) - values[:, 0]).mean(), rel=0.12)


@pytest.mark.parametrize(("count", "slip"), [(60, 7), (320, 100)])
def test_a_typo_among_many_results_that_came_at_once_is_outvoted(count, slip):
    study, rng = (
        kpm.Study(dict.fromkeys("xy", (0, 1)), kpm.Value(), seed=0),
        np.random.default_rng(0),
    )
    for i, (x, y) in enumerate(rng.random((count, 2))):
        study.add(
            {"x": x, "y": y}, rng.normal(np.sin(5 * x) * np.cos(4 * y), 0.05) + 50 * (i == slip)
        )
    best = study.best()
    assert f"query {slip + 1} disagrees" in best.note
    assert np.sin(5 * best.params["x"]) * np.cos(4 * best.params["y"]) > 0.9


def test_a_first_query_is_of_a_kind_for_which_enough_settings_are_allowed():
    few = {"constraints": lambda params: params["n"] < 3, "seed": 0}
    query = kpm.Study({"n": kpm.Integer(0, 9)}, [kpm.Duel(), kpm.Pick(4)], **few).ask()
    assert query.feedback == "duel" and query.params != query.other
    with pytest.raises(ValueError, match="only 3 settings are allowed, and a query compares 4"):
        kpm.Study({"n": kpm.Integer(0, 9)}, kpm.Pick(4), **few).ask()


@pytest.mark.parametrize("seed", [0, 1])
def test_under_votes_the_edge_of_a_local_model_is_no_moat(seed):
    study = kpm.Study(dict.fromkeys("xy", (0, 1)), kpm.Duel(), goal="local", seed=seed)
    centre = 0.45
    for _ in range(25):
        query = study.ask()
        a, b = (np.hypot(point["x"] - centre, point["y"] - centre) for point in query.points)
        study.tell(query, "a" if a < b else "b")
    line = [{"x": x, "y": centre} for x in np.linspace(centre, 1, 40)]
    means = study.predict(line).mean
    assert (means - np.minimum.accumulate(means)).max() < 0.1 * np.ptp(means)


def test_a_descent_by_votes_does_not_stop_while_the_voter_can_still_tell_a_gain():
    def height(p):
        return -100 * (p["y"] - p["x"] ** 2) ** 2 - (1 - p["x"]) ** 2

    def vote(query):
        return "a" if height(query.params) > height(query.other) else "b"

    start = {"x": -1.2, "y": 1}
    study = kpm.Study(dict.fromkeys("xy", (-2, 2)), kpm.Duel(), goal="local", start=start, seed=0)
    study.optimize(vote, 20, tolerance=0.05, progress=False)
    assert len(study.observations) == 20


def test_outputs_go_on_in_a_context_that_allows_no_setting_tried():
    space, near = {"a": (0, 1), "t": kpm.Context((0, 1))}, lambda p: abs(p["a"] - p["t"]) < 0.025
    study = kpm.Study(space, kpm.Outputs(["u"]), objective="u", constraints=near, seed=0)
    for t in (0.1, 0.3, 0.5, 0.7, 0.9):
        query = study.ask(context={"t": t})
        assert near(query.params)
        study.tell(query, [query.params["a"]])


def test_an_exact_study_repeats_nothing_while_a_setting_is_untried():
    study = kpm.Study({"n": kpm.Integer(0, 199)}, kpm.Value(noise=0), seed=0)
    for n in range(197):
        study.add({"n": n}, -((n / 200 - 0.3) ** 2))
    study.optimize(lambda query: -((query.params["n"] / 200 - 0.3) ** 2), 3, progress=False)
    assert len({each.params["n"] for each in study.observations}) == 200


@pytest.mark.parametrize(("goal", "seed"), [("local", 0), ("local", 6), ("best", 2)])
def test_under_votes_a_far_setting_is_predicted_in_units_of_the_voters_noise(goal, seed):
    study = kpm.Study({"x": (0, 1)}, kpm.Duel(), goal=goal, seed=seed)
    rng = np.random.default_rng(seed)
    for _ in range(25):
        query = study.ask()
        a, b = (-60 * (point["x"] - 0.4) ** 2 for point in query.points)
        study.tell(query, "a" if a - b + rng.normal() > 0 else "b")
    assert -50 < study.predict({"x": 0}).mean[0] < 0  # the truth is about −9.6
    assert study.best().regret < 2


def test_local_duels_of_a_noisy_voter_end_well_within_the_noise():
    def liking(point):
        return -60 * ((point["x"] - 0.3) ** 2 + (point["y"] - 0.65) ** 2)

    regrets = []
    for seed in range(4):
        study = kpm.Study(dict.fromkeys("xy", (0, 1)), kpm.Duel(), goal="local", seed=seed)
        rng = np.random.default_rng(seed)
        for _ in range(30):
            query = study.ask()
            lead = liking(query.params) - liking(query.other) + rng.normal()
            study.tell(query, "a" if lead > 0 else "b")
        regrets.append(-liking(study.best().params))
    assert np.mean(regrets) < 0.4
