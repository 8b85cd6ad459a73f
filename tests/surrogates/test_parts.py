"""The parts of a model, each against something independent."""

from functools import partial

import numpy as np
import pytest
import threadpoolctl
import torch
from scipy.optimize import rosen, rosen_der

import kpm
from kpm import functionals
from kpm.search.climb import Quadratics
from kpm.study.internal import core_of
from kpm.study.threads import one_blas_thread
from kpm.surrogates import GP, Likeliest, Local, Restarts, cusp, diagnostics, metric, warp
from kpm.surrogates.simulation import ObjectiveSimulation
from tests.study.helpers import BOX, hill, play


def test_the_metric_of_a_quadratic_is_the_root_of_its_hessian():
    rng = np.random.default_rng(0)
    root, moves, learned = rng.normal(size=(4, 4)), rng.normal(size=(12, 4)), None
    hessian = root @ root.T + np.eye(4)
    for _ in range(30):
        learned = metric.learned(learned, moves, moves @ hessian, np.ones(4, bool), True)
    assert learned @ learned.T == pytest.approx(hessian / np.linalg.det(hessian) ** 0.25, abs=1e-3)


def test_quadratics_have_the_slopes_of_their_values():
    rng = np.random.default_rng(0)
    bends, z = rng.normal(size=(3, 2, 2)), rng.normal(size=2)
    models = Quadratics(z + 1, np.zeros(3), rng.normal(size=(3, 2)), bends + bends.swapaxes(1, 2))
    differences = [(models.others(z + h)[0] - models.others(z - h)[0]) / 2 for h in np.eye(2)]
    assert models.others(z)[1] == pytest.approx(np.transpose(differences))


@pytest.mark.parametrize(
    "model",
    [GP(warp=False), GP(metric=True), Local(GP()), Restarts(Likeliest([GP(), GP(metric=True)]))],
)
def test_the_parts_wrap_one_another(model):
    play(study := kpm.Study(BOX, kpm.Gradient(), model=model, goal="best", seed=0), 24)
    assert hill(study.best().params) > -1e-3


@pytest.mark.parametrize("with_gradient", [False, True])
def test_a_simulation_is_read_by_every_functional(with_gradient):
    def cubic(p):
        value = p["a"] ** 2 * p["b"]
        return (value, {"b": p["a"] ** 2, "a": 2 * p["a"] * p["b"]}) if with_gradient else value

    known = core_of(kpm.Study({"a": (0, 2), "b": (0, 1)}, kpm.Value())).definition.known
    x = torch.tensor([[0.5, 0.25]]).double()
    rows = [each(x) for each in (functionals.value, functionals.gradient, functionals.hessian)]
    found = ObjectiveSimulation(known, cubic, []).reads(functionals.stack(rows))
    assert found.tolist() == pytest.approx([0.25, 1, 1, 2, 4, 0], abs=1e-3)


def shifted(x):
    return 2 * rosen(x + 0.03) + 5, 2 * rosen_der(x + 0.03)


def fails_halfway(x):
    if x[0] > 0.5:
        raise RuntimeError("the mesh folded")
    return shifted(x)


@pytest.mark.parametrize(
    ("prior", "calls"),
    [
        (shifted, 25),
        (lambda x: -rosen(x), 30),
        (fails_halfway, 45),
        (lambda x: np.sin(3 * x).sum(), 60),
    ],
)
def test_a_cheap_model_saves_calls_and_a_wrong_one_is_outvoted(prior, calls):
    result = kpm.minimize(rosen, [-0.5] * 4, jac=rosen_der, prior=prior, budget=calls, seed=0)
    assert result.fun < 1e-6


def test_the_thread_pools_are_left_as_they_were():
    def counts():
        return [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]

    before = counts(), torch.get_num_threads()
    with one_blas_thread():
        assert 1 in counts()
    play(kpm.Study(BOX, kpm.Gradient()), 3)
    assert (counts(), torch.get_num_threads()) == before


def test_surrogates_that_a_sample_cannot_tell_apart_are_compared_on_all_results():
    class Scored(kpm.surrogates.GP):
        def fit(self, data, state):
            fit = super().fit(data, state)
            fit.evidence = {0.1: (0, 0), 0.2: (-3, 9), 0.3: (-30, 99)}[self.anchor][data.rows > 600]
            return fit

    model = kpm.surrogates.Likeliest([Scored(anchor=each) for each in (0.1, 0.2, 0.3)])
    study = kpm.Study({"x": (0, 1)}, kpm.Value(), model=model, fit=False)
    for x in np.linspace(0, 1, 601):
        study.add({"x": x}, x)
    with core_of(study).fitted({}) as now:
        assert now.fit.state["leader"] == 1


@pytest.mark.parametrize("sign", [1, -1])
def test_a_warped_gradient_is_the_slope_of_the_warped_value(sign):
    def f(x):
        return -sign * np.exp(8 * x), [-sign * 8 * np.exp(8 * x)]

    study, x = kpm.Study({"x": (0, 1)}, kpm.Gradient(with_value=True)), np.linspace(0, 1, 9)
    for each in x:
        study.add({"x": each}, f(each))
    with core_of(study).fitted({}) as now:
        data = now.fit.data
    h, (_, slopes) = warp.Logarithm(-sign * 0.5, sign * 3.0), data.fields
    factors = h.field(slopes, data.values).rows.mean / slopes.rows.mean
    differences = (h(f(x + 1e-6)[0]) - h(f(x - 1e-6)[0])) / 2e-6
    assert factors.numpy() * f(x)[1][0] == pytest.approx(differences, rel=1e-6)
    assert h.inverse(h(data.values)) == pytest.approx(data.values)


@torch.no_grad()
def test_a_result_that_is_left_out_has_the_errors_that_a_model_without_it_makes():
    study = kpm.Study(BOX, kpm.Gradient(noise=0.1), model=GP(), seed=0)
    play(study, 6)
    with core_of(study).fitted({}) as now:
        fit = now.fit
    (field,), without = fit.fields, fit.varied(outliers=[4]).process
    rows = without.project((own := field.only(field.results == 4)).functionals)
    errors = own.rows.mean / fit.scaling.scale - rows.mean
    spread = without.covariance(rows, rows) + torch.diag(own.rows.noise / fit.scaling.scale) ** 2
    found = diagnostics.cross_validated(fit, [4])
    assert found.misfit == pytest.approx(
        float(errors @ torch.linalg.solve(spread, errors)), rel=1e-5
    )
    assert found.error == pytest.approx(float(errors.abs().max()), rel=1e-5)


def test_the_slopes_of_a_cusp_are_those_of_its_values():
    peak, x = torch.tensor([[0.9, 0.4], [0.1, 0.7]], dtype=torch.float64)
    root = partial(cusp._power, 0.5, peak, torch.tensor([True, False]))

    def value(x):
        return functionals.layout.total(functionals.value(x[None]), root)[0]

    assert value(x).item() == pytest.approx(np.hypot(0.2, 0.3) ** 0.5)
    slopes = functionals.layout.total(functionals.gradient(x[None]), root)
    assert slopes.numpy() == pytest.approx(torch.func.grad(value)(x).numpy())
