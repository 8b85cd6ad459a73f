import pytest
import torch
from torch.autograd.functional import hessian as second_derivatives
from torch.autograd.functional import jacobian
from torch.testing import assert_close

from kpm.functionals import difference, gradient, hessian, stack, value
from kpm.kernels.bowl import STRAY, Quadratic
from kpm.kernels.gram import Gram
from kpm.models.priors import default_kernel

X = torch.tensor([[0.1, 0.7, 0.4], [0.8, 0.3, 0.9]], dtype=torch.float64)
LENGTHS = X.new_tensor([0.25, 0.5, 1.0])


def bowl(votes=True):
    kernel = default_kernel(3, votes, knobs=2)
    kernel.base_kernel.lengthscale = LENGTHS
    return kernel


@pytest.mark.parametrize("votes", [True, False])
def test_the_closed_form_has_the_values_and_derivatives_of_the_kernel(votes):
    def k(a, b):
        return kernel(a[None], b[None]).to_dense()[0, 0]

    kernel, (a, b) = bowl(votes), X
    gram = Gram(kernel)
    assert_close(gram(value(X), value(X)), kernel(X).to_dense())
    assert_close(gram(value(X), value(X)).diagonal(), kernel(X, diag=True))
    assert_close(gram(gradient(X[:1]), value(X[1:]))[:, 0], jacobian(k, (a, b))[0])
    steps = 1e-5 * torch.eye(3, dtype=torch.float64)
    mixed = [(jacobian(k, (a + h, b))[1] - jacobian(k, (a - h, b))[1]) / 2e-5 for h in steps]
    assert_close(gram(gradient(X[:1]), gradient(X[1:])), torch.stack(mixed))


def test_the_broad_part_moves_the_peak_by_the_stated_amount():
    kernel = default_kernel(3, votes=True, knobs=3)
    kernel.outputscale = 1e-12
    slopes = Gram(kernel).diagonal(gradient(X[:1])).sqrt()
    assert_close(slopes / (2 * kernel.raw_curvature.exp()), torch.full_like(slopes, STRAY))


@pytest.mark.parametrize("metric", [None, X.new_tensor([[2.0, 0.3], [0.3, 0.5]])])
def test_every_functional_reads_the_mean_as_autograd_does(metric):
    def f(x):
        moves = (x - centre)[[0, 2]]
        moves = (moves if metric is None else moves @ metric) * 0.5 / LENGTHS[[0, 2]]
        return -kernel.raw_curvature.exp() * moves.square().sum()

    kernel, centre, columns = bowl(), X.new_tensor([0.5, 0.5, 0.2]), torch.tensor([0, 2])
    mean, upper = Quadratic(kernel, centre, columns, columns, metric), torch.triu_indices(3, 3)
    rows = stack([value(X), difference(X[:1], X[1:]), gradient(X), hessian(X[:1])])
    expected = [f(X[0]), f(X[1]), f(X[0]) - f(X[1]), *jacobian(f, X[0]), *jacobian(f, X[1])]
    expected += second_derivatives(f, X[0])[*upper]
    assert_close(mean(rows), torch.stack(expected))
    assert_close(mean(gradient(X[:, None])), torch.stack([jacobian(f, x) for x in X]))
