from contextlib import nullcontext
from copy import deepcopy

import pytest
import torch
from gpytorch import kernels
from torch.testing import assert_close

from kpm.functionals import directional, gradient, hessian, stack, value
from kpm.kernels import FeatureKernel
from kpm.kernels.gram import Gram
from tests.references import points

PAIRS = torch.tensor([[0, 1], [1, 2], [2, 0], [1, 1]])


def products(x):
    return x[..., PAIRS].prod(-1)


class Sparse:
    __call__ = staticmethod(products)

    def jacobian(self, x):
        return PAIRS, x[..., PAIRS.flip(-1)]


class Dense(Sparse):
    def jacobian(self, x):
        return torch.stack([torch.autograd.functional.jacobian(products, p) for p in x])


def everything(x):
    return stack([value(x), gradient(x), directional(x, x.cos()), hessian(x)])


@pytest.mark.parametrize("features", [Sparse(), Dense()])
@pytest.mark.parametrize(
    "base", [kernels.MaternKernel(ard_num_dims=4), kernels.PolynomialKernel(2)]
)
def test_a_supplied_jacobian_changes_nothing(features, base):
    own, plain = (Gram(FeatureKernel(f, base).double()) for f in (features, products))
    a, batch = everything(points(2, 3)), everything(points(2, 1, 3, seed=1))
    for p, q in [(a, a), (a, batch), (batch, batch)]:
        assert_close(own(p, q), plain(p, q))
    assert_close(own.diagonal(a), plain(a, a).diagonal())


@pytest.mark.parametrize("features", [Sparse(), products, points(3, 2)])
def test_gradients_are_autograds_and_differentiable_in_the_points(features):
    kernel = FeatureKernel(features, kernels.RBFKernel()).double()
    x, y = points(1, 3).requires_grad_(), points(1, 3, seed=1)
    both = torch.autograd.functional.hessian(lambda x, y: kernel.forward(x, y).sum(), (x, y))
    assert_close(Gram(kernel)(gradient(x), gradient(y)), both[0][1].view(3, 3))
    assert torch.autograd.gradcheck(
        lambda x: Gram(kernel)(gradient(x), gradient(x + y)), x, fast_mode=True
    )


def test_a_modules_parameters_are_hyperparameters():
    layers = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.Tanh())
    kernel, rows = FeatureKernel(layers, kernels.RBFKernel()).double(), everything(points(2, 3))
    Gram(kernel)(rows, rows).sum().backward()
    moved = deepcopy(kernel)
    moved.features[0].weight.data[0, 0] += 1e-7
    change = (Gram(moved)(rows, rows) - Gram(kernel)(rows, rows)).sum() / 1e-7
    assert_close(layers[0].weight.grad[0, 0], change, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("mode", [nullcontext, torch.no_grad, torch.inference_mode])
def test_every_grad_mode_and_features_that_only_differentiate_backwards(mode):
    posts = points(4, 3, seed=2)

    def gram(features, rows):
        kernel = FeatureKernel(features, kernels.RBFKernel()).double()
        return Gram(kernel)(rows(points(2, 3)), rows(points(2, 3)))

    def norms(x):
        return (x[..., None, :] - posts).square().sum(-1).sqrt()

    expected = gram(norms, everything), gram(norms, gradient)
    with mode():
        assert_close(gram(norms, everything), expected[0])
        assert_close(gram(lambda x: torch.cdist(x, posts), gradient), expected[1])


def test_bad_features_are_refused():
    with pytest.raises(ValueError, match=r"d x m tensor, not \(3,\)"):
        FeatureKernel(points(3), kernels.RBFKernel())
    with pytest.raises(ValueError, match=r"\(2, 3\) into \(2,\)"):
        FeatureKernel(lambda x: x.sum(-1), kernels.RBFKernel()).forward(points(2, 3), points(2, 3))
