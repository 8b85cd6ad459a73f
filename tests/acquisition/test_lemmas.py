"""What the paper proves, for fixed hyperparameters and Gaussian noise."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from gpytorch.kernels import RBFKernel

from kpm.acquisition import IDS, UCB, ConfidenceGap, InformationGain, gaps, ids_distribution
from kpm.acquisition.kernel_belief import Actions, KernelBelief
from kpm.acquisition.measurements import Measurement
from kpm.functionals import difference, gradient, hessian, stack, value
from kpm.kernels.gram import Gram
from kpm.models import FunctionalGP, Gaussian, Probit, Readings
from tests.references import points, tensor

NOISE = 0.3


def duel(x):
    return difference(x[..., :1, :], x[..., 1:, :])


operators = pytest.mark.parametrize(
    ("operator", "q"), [(value, 1), (gradient, 1), (hessian, 1), (duel, 2)]
)


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def prior():
    return FunctionalGP([], RBFKernel())


def read(model, rows, values=None):
    values = points(len(rows)) if values is None else values
    return model.condition(Readings(rows, values, Gaussian(NOISE)))


@operators
def test_full_gains_add_up_to_the_log_determinant(operator, q):
    model, x, total = prior(), points(5, q, 2), 0
    for action in x:
        total += InformationGain(model, operator, Gaussian(NOISE))(action).item()
        model = read(model, operator(action))
    rows = stack([operator(action) for action in x])
    gram = Gram(model.covar_module)(rows, rows)
    assert total == pytest.approx((torch.eye(len(gram)) + gram / NOISE).logdet().item())


@operators
def test_the_directed_gain_is_the_variance_ratio_and_at_most_the_full_gain(operator, q):
    model, w = read(prior(), gradient(points(2, 2, seed=1))), duel(points(2, 2, seed=2))
    x = points(6, q, 2)
    directed = InformationGain(model, operator, Gaussian(NOISE), w)(x)
    after = torch.cat([read(model, operator(action)).posterior_of(w).variance for action in x])
    assert directed.numpy() == pytest.approx((model.posterior_of(w).variance / after).log().numpy())
    assert (directed <= InformationGain(model, operator, Gaussian(NOISE))(x)).all()


def test_ids_beats_every_mixture_of_two_and_at_most_doubles_the_least_gap():
    rng, share = np.random.default_rng(0), np.linspace(0, 1, 201)[:, None, None]
    for size in rng.integers(1, 90, 40):
        gap, gain = rng.exponential(size=(2, size)) ** 2
        p = ids_distribution(gap, gain)
        mixed_gap, mixed_gain = (share * v + (1 - share) * v[:, None] for v in (gap, gain))
        assert (p @ gap) ** 2 / (p @ gain) <= (mixed_gap**2 / mixed_gain).min() * (1 + 1e-9)
        assert p @ gap <= 2 * gap.min() * (1 + 1e-9)
        assert np.count_nonzero(p) <= 2


def test_a_cost_shares_time_not_draws():
    gap, gain, cost = [0.1, 1.0], np.array([0.0, 2.0]), np.array([1.0, 4.0])
    time = ids_distribution(gap, gain, cost) * cost
    assert time / time.sum() == pytest.approx(ids_distribution(gap, gain / cost))


@pytest.mark.parametrize("seed", range(5))
def test_the_relaxed_gap_over_the_variance_picks_what_ucb_picks(seed):
    x = points(30, 2, seed=seed)
    at = torch.arange(30)[:, None]
    actions = [Actions(at, x[at], value, lambda x: [Measurement(value(x), Gaussian(NOISE))])]
    belief = KernelBelief(read(prior(), value(x[:6])), value(x), actions)
    rng = np.random.default_rng(0)
    ratio = (
        IDS(gap="relaxed").decide(belief, rng).gap ** 2
        / belief.contenders.covariance().diag().numpy()
    )
    assert ratio.argmin() == UCB().decide(belief, rng).probability.argmax()


def test_the_confidence_gap_covers_the_true_gap_in_all_rounds():
    x, rng, covered = points(20, 2), np.random.default_rng(0), []
    for seed in range(10):
        model, f = prior(), value(points(4, 2, seed=seed)).sum(points(4, seed=seed) - 0.5)
        gram = Gram(model.covar_module)
        f = f * (1 / gram(f, f).sqrt().item())  # the function k(f, ·) has norm 1
        truth, holds = gram(f, value(x))[0], True
        for i in rng.integers(len(x), size=8):
            rows = gradient(x[[i]])
            model = read(model, rows, gram(f, rows)[0] + tensor(rng.normal(0, NOISE**0.5, 2)))
            holds &= bool((-ConfidenceGap(model, x)(x[:, None]) >= truth.max() - truth).all())
        covered.append(holds)
    assert all(covered)


def test_a_probit_duel_informs_as_its_fisher_information_says():
    mean, variance, threshold = tensor([0.0, 0.7, -3.0]), tensor([0.5, 2.0, 1.0]), 0.4

    def chances(m):
        a, b = (torch.special.ndtr((s * m - threshold) / (1 + variance).sqrt()) for s in (1, -1))
        return torch.stack([a, b, 1 - a - b])

    slope = (chances(mean + 1e-5) - chances(mean - 1e-5)) / 2e-5
    fisher = (slope**2 / chances(mean)).sum(0)
    noise = 1 / Probit(threshold).precision(mean, variance)
    assert noise.numpy() == pytest.approx((1 / fisher - variance).numpy(), rel=1e-5)


def test_regret_is_found_even_when_no_sample_shows_an_upset():
    mean, root = tensor([0.0, -6.0]), tensor([[0.0], [1.0]])
    shares = gaps.regret_shares(mean, root, np.random.default_rng(0), 16)
    assert shares.tolist() == pytest.approx([0, 1.5636e-10], rel=1e-3)  # φ(6) − 6 Φ(−6)


@pytest.mark.parametrize(
    "options", [{"gap": "wide"}, {"information": "some"}, {"delta": 1}, {"root_beta": -1.0}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        replace(IDS(), **options)
