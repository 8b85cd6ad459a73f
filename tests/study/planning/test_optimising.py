"""Whole optimisations, as users run them."""

import numpy as np
import pytest
import torch
from gpytorch.kernels import MaternKernel, PeriodicKernel, RBFKernel

import kpm
from kpm.problems import Laser

BOX = {"x": (-2.0, 3.0), "y": (10.0, 30.0)}
PEAK, WIDTH = np.array([1.5, 16.0]), np.array([2.5, 10.0])


def point(params):
    return np.array([params["x"], params["y"]])


def height(x):
    return 5 * np.exp(-np.square((x - PEAK) / WIDTH).sum(-1))


def slope(x):
    return -2 * (x - PEAK) / WIDTH**2 * height(x)


def curvature(x):
    return np.outer(slope(x), slope(x)) / height(x) - np.diag(2 * height(x) / WIDTH**2)


def vote(query):
    lead = height(point(query.params)) - height(point(query.other))
    return "tie" if abs(lead) < 0.02 else "a" if lead > 0 else "b"


def at(read):
    return lambda query: read(point(query.params))


def run(study, answer, rounds):
    for _ in range(rounds):
        query = study.ask()
        study.tell(query, answer(query))
    return study


def regret(study):
    return 5 - height(point(study.best().params))


def path(study):
    return np.array([[list(p.values()) for p in o.points] for o in study.observations])


@pytest.mark.parametrize(
    ("feedback", "answer", "rounds"),
    [
        (kpm.Value(), at(height), 14),
        (kpm.Gradient(), at(slope), 8),
        (kpm.Gradient(with_value=True), at(lambda x: (height(x), slope(x))), 7),
        (kpm.Hessian(with_gradient=True), at(lambda x: (slope(x), curvature(x))), 5),
        (kpm.Duel(), vote, 25),
    ],
    ids=["value", "gradient", "both", "hessian", "duel"],
)
@pytest.mark.parametrize("goal", ["cumulative", "best"])
def test_each_kind_finds_the_peak(feedback, answer, rounds, goal):
    assert regret(run(kpm.Study(BOX, feedback, goal=goal, seed=0), answer, rounds)) < 0.25


def test_minimising_is_maximising_the_negative():
    up = run(kpm.Study(BOX, kpm.Value(), seed=0), at(height), 7)
    down = run(kpm.Study(BOX, kpm.Value(), maximize=False, seed=0), at(lambda x: -height(x)), 7)
    assert path(down) == pytest.approx(path(up))
    assert down.best().mean == pytest.approx(-up.best().mean)


def test_the_winner_is_the_better_one_when_minimising_too():
    up, down = (run(kpm.Study(BOX, kpm.Duel(), maximize=m, seed=0), vote, 6) for m in (True, False))
    assert path(down) == pytest.approx(path(up))


def test_the_seed_alone_decides_and_torch_is_left_as_it_was():
    state = torch.get_rng_state()
    first, again, other = (
        path(run(kpm.Study(BOX, kpm.Gradient(), seed=seed), at(slope), 4)) for seed in (1, 1, 2)
    )
    assert (first == again).all() and (first != other).any()
    assert torch.equal(state, torch.get_rng_state())
    assert torch.get_default_dtype() == torch.float32


@pytest.mark.parametrize(("inputs", "readings"), [(1e6, 1), (1, 1e-6), (1e-6, 1e6)])
def test_units_change_nothing(inputs, readings):
    def study(a, b):
        box = {name: (low * a, high * a) for name, (low, high) in BOX.items()}
        answer = at(lambda x: (b * height(x / a), b / a * slope(x / a)))
        return run(kpm.Study(box, kpm.Gradient(with_value=True), seed=0), answer, 5)

    plain, scaled = study(1, 1), study(inputs, readings)
    assert path(scaled) / inputs == pytest.approx(path(plain), abs=0.01)
    assert scaled.best().mean / readings == pytest.approx(plain.best().mean, rel=1e-3)


def test_an_optimum_in_a_corner():
    study = run(kpm.Study(BOX, kpm.Gradient(), seed=0), lambda query: [1.0, -0.1], 8)
    assert study.best().params == pytest.approx({"x": 3, "y": 10})


@pytest.mark.parametrize("direct", [True, False])
def test_the_screen_is_used_but_sparingly(direct):
    laser, rng = Laser((0.6, -0.4), direct), np.random.default_rng(0)
    study = run(laser.study(0), lambda query: laser.measure(query, rng), 10)
    assert [o.feedback for o in study.observations[:2]] == ["screen", "screen"]
    assert 2 <= sum(o.feedback == "screen" for o in study.observations) <= 6
    assert laser.regret(study.best().params) < 0.05


def test_ucb_never_stops_production():
    laser, rng = Laser((0.5, -0.4)), np.random.default_rng(0)
    study = run(laser.study(0, policy=kpm.UCB()), lambda query: laser.measure(query, rng), 6)
    assert {o.feedback for o in study.observations} == {"value"}


def test_the_cheaper_of_two_equal_kinds_is_chosen():
    kinds = [kpm.Value(name="slow", cost=10, noise=0.1), kpm.Value(name="quick", noise=0.1)]
    study = run(kpm.Study(BOX, kinds, goal="best", seed=0), at(height), 6)
    assert {o.feedback for o in study.observations} == {"quick"}


class LineIntegral(kpm.Feedback):
    """The average of f along a horizontal segment about the setting."""

    offsets = np.linspace([-1.0, 0], [1.0, 0], 7)

    def observe(self, f, x):
        return f.at(x, self.offsets).mean()


def test_a_new_kind_from_outside_mixes_with_the_built_in_ones():
    answers = {
        "lineintegral": at(lambda x: height(x + LineIntegral.offsets).mean()),
        "duel": vote,
    }
    study = kpm.Study(BOX, [LineIntegral(), kpm.Duel()], seed=0)
    study.add({"x": 1, "y": 15}, "a", other={"x": -2, "y": 30}, feedback="duel")
    run(study, lambda query: answers[query.feedback](query), 18)
    assert sum(o.feedback == "lineintegral" for o in study.observations) >= 3
    assert regret(study) < 0.25


def test_a_kind_whose_result_does_not_fit_its_functionals_is_refused_at_once():
    class Unsummed(LineIntegral):
        def observe(self, f, x):
            return f.at(x, self.offsets)

    with pytest.raises(ValueError, match="observes 7 functionals, but its value has 1"):
        kpm.Study(BOX, Unsummed())


def test_the_papers_configuration_is_kernel_least_squares_with_unit_noise():
    kernel = RBFKernel().double()
    kernel.lengthscale = torch.tensor(0.4, dtype=torch.float64)
    duel = kpm.Duel(likelihood="least-squares", reward="first", allow_self=True)
    policy = kpm.IDS(gap="confidence", information="full", cap=1)
    study = run(kpm.Study(BOX, duel, policy=policy, kernel=kernel, fit=False, seed=0), vote, 8)

    def k(x, y):
        return np.exp(-np.square((x[:, None] - y) / [5, 20]).sum(-1) / (2 * 0.4**2))

    a, b = path(study).transpose(1, 0, 2)
    x = np.array([[0.0, 20.0], point(study.best().params)])
    signs = [{"a": 1, "b": -1, "tie": 0}[o.result] for o in study.observations]
    gram = k(a, a) - k(a, b) - k(b, a) + k(b, b)
    mean = (k(x, a) - k(x, b)) @ np.linalg.solve(gram + np.eye(8), signs)
    assert study.predict([{"x": 0, "y": 20}]).mean == pytest.approx(mean[0] - mean[1])
    assert study.observations[-1].gap <= 1


def test_intervals_carry_the_doubt_about_the_hyperparameters():
    study = run(kpm.Study(BOX, kpm.Duel(), seed=0), vote, 12)
    codes = (np.array([[-2, 30], point(study.best().params)]) - [-2, 10]) / [5, 20]
    plugged_in = study.model.posterior_of(kpm.functionals.difference(*torch.tensor(codes[:, None])))
    told = study.predict([{"x": -2, "y": 30}])
    assert 1.05 < told.std / plugged_in.stddev.item() < 5
    assert abs(told.mean - plugged_in.mean.item()) < told.std / 2
    with study._core.fitted({}) as now:
        differences = np.subtract(*now.fit.sample(codes, 20_000, np.random.default_rng(0)).T)
    assert [differences.mean(), differences.std()] == pytest.approx([*told.mean, *told.std], 0.02)


def test_a_query_says_why_it_was_chosen():
    query = run(kpm.Study(BOX, kpm.Gradient(), seed=0), at(slope), 3).ask()
    assert query.gap > 0 and query.information >= 0 and 0 < query.probability <= 1
    assert f"{query.gap:.3g}" in query.reason


def test_any_kernel_serves_duels_but_only_a_smooth_one_gradients():
    study = run(kpm.Study(BOX, kpm.Duel(), kernel=PeriodicKernel(), seed=0), vote, 4)
    assert study.best().regret > 0
    with pytest.raises(ValueError, match="too rough"):
        kpm.Study(BOX, kpm.Gradient(), kernel=MaternKernel(0.5))
    with pytest.raises(ValueError, match="level"):
        kpm.Study(BOX, kpm.Duel(), policy=kpm.IDS(gap="relaxed"))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_no_tensor_strays_to_the_default_device(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    answers = {
        "duel": vote,
        "hessian": at(lambda x: (height(x), slope(x), curvature(x))),
        "screen": at(lambda x: height(x + LineIntegral.offsets)),
    }
    kinds = [
        kpm.Duel(),
        kpm.Hessian(with_value=True, with_gradient=True, noise=0.1),
        kpm.Screen(LineIntegral.offsets),
    ]
    with torch.device("meta"):  # a tensor made here holds no data, and fails when it is used
        study = kpm.Study(BOX, kinds, seed=0, device=device)
        study.add({"x": 1, "y": 15}, "a", other={"x": -2, "y": 30}, feedback="duel")
        for _ in range(2):
            for query in study.ask(2):
                study.tell(query, answers[query.feedback](query))
        assert regret(study) < 1
        assert study.model.datapoints.device.type == device


def test_a_lone_value_among_duels_does_not_prolong_the_opening():
    study = kpm.Study(BOX, [kpm.Duel(), kpm.Value(cost=3)], seed=0)
    study.add({"x": 0.0, "y": 20.0}, height(np.array([0.0, 20.0])), feedback="value")
    for _ in range(3):
        query = study.ask()
        heights = [height(point(params)) for params in query.points]
        study.tell(query, heights[0] if len(heights) == 1 else "ab"[np.argmax(heights)])
    assert query.gap is not None


def test_a_kind_that_reads_only_zeros_gives_way_to_one_that_varies():
    study = kpm.Study(BOX, [kpm.Hessian(), kpm.Gradient()], seed=0)
    for _ in range(5):
        query = study.ask()
        study.tell(query, [1.0, -0.2] if query.feedback == "gradient" else np.zeros((2, 2)))
    assert study.best().params == pytest.approx({"x": 3, "y": 10}, abs=1)


@pytest.mark.parametrize("readings", [0, 1])
def test_a_first_screen_is_checked_by_a_second_whatever_was_read_before(readings):
    beam, rng = Laser.random(0), np.random.default_rng(0)
    study = beam.study(0)
    for _ in range(readings):
        study.add({"x": 0.9, "y": 0.9}, beam.power({"x": 0.9, "y": 0.9}), feedback="value")
    for _ in range(3):
        study.tell(query := study.ask(), beam.measure(query, rng))
    first, second, third = study.observations[-3:]
    assert first.feedback == second.feedback == "screen"
    assert "says most" in second.reason and "says most" not in third.reason
