import gpytorch
import pytest
import torch
from gpytorch import kernels
from torch.testing import assert_close

from kpm.functionals import difference, directional, gradient, hessian, layout, stack, value
from kpm.kernels import DerivativeKernel, DuelingKernel, FeatureKernel, FunctionalKernel
from kpm.kernels.gram import Gram
from tests.conftest import reference
from tests.references import kernel_of, operator_of, points, tensor

REFERENCE = reference("kernels")


def smooth_kernels():
    return [
        kernels.RBFKernel(ard_num_dims=3),
        kernels.MaternKernel(2.5, ard_num_dims=3),
        kernels.RQKernel(),
        kernels.LinearKernel(ard_num_dims=3),
        kernels.PolynomialKernel(3),
        kernels.ScaleKernel(kernels.RBFKernel(active_dims=[2, 0])) + kernels.LinearKernel(),
        kernels.ScaleKernel(
            kernels.MaternKernel(active_dims=[1]) + kernels.RBFKernel(), active_dims=[1, 2]
        ),
        kernels.RBFKernel(active_dims=[0]) * (kernels.RQKernel() + kernels.LinearKernel()),
        kernels.ScaleKernel(
            FeatureKernel(torch.sin, kernels.RBFKernel(active_dims=[1]), active_dims=[2, 0])
            * kernels.MaternKernel()
            * kernels.RBFKernel(active_dims=[1])
        ),
        FeatureKernel(lambda x: torch.cat([x.cos(), x.sin()], -1), kernels.MaternKernel()),
        FeatureKernel(points(3, 2), kernels.ScaleKernel(kernels.RBFKernel())) + kernels.RQKernel(),
    ]


@pytest.mark.parametrize("case", REFERENCE["cases"], ids=lambda case: case["kernel"])
def test_gram_matches_symbolic_differentiation(case):
    operator = operator_of(REFERENCE["functionals"])
    gram = FunctionalKernel(kernel_of(case)).between(operator, operator)
    assert_close(gram, tensor(case["gram"]), atol=1e-8, rtol=0)


@pytest.mark.parametrize("kernel", [*smooth_kernels(), kernels.PeriodicKernel()])
def test_values_are_the_kernel_itself(kernel):
    x, y = points(5, 3), points(2, 4, 3, seed=1)
    assert_close(Gram(kernel.double())(value(x), value(y)), kernel(x, y).to_dense())


@pytest.mark.parametrize("kernel", [*smooth_kernels(), kernels.MaternKernel(1.5)])
def test_a_short_duel_is_a_directional_derivative_at_equal_points_too(kernel):
    x, v, step, gram = points(6, 3), points(6, 3, seed=1), 1e-4, Gram(kernel.double())
    duel = difference(x + step * v, x - step * v) * (0.5 / step)
    exact = directional(x, v)
    assert_close(gram(duel, duel), gram(exact, exact), atol=1e-4, rtol=1e-3)
    assert_close(gram(duel, gradient(x)), gram(exact, gradient(x)), atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("kernel", smooth_kernels())
def test_hessians_are_differences_of_gradients(kernel):
    x, step, gram = points(1, 3), tensor([1e-6, 0, 0]), Gram(kernel.double())
    others = stack([value(x), gradient(points(2, 3)), hessian(points(2, 3))])
    first_row = (gradient(x + step) - gradient(x - step)) * 5e5
    assert_close(gram(hessian(x), others)[:3], gram(first_row, others), atol=1e-3, rtol=1e-4)


def test_derivative_kernel_agrees_with_gpytorch():
    x, y = points(4, 3), points(5, 3, seed=1)
    stock = kernels.RBFKernelGrad().double()(x, y).to_dense().view(4, 4, 5, 4)[:, 1:, :, 1:]
    ours = DerivativeKernel(kernels.RBFKernel().double())
    assert_close(ours(x, y).to_dense(), stock.reshape(12, 15))
    assert_close(ours(x, diag=True), ours(x).to_dense().diagonal())
    partial = DerivativeKernel(kernels.RBFKernel().double(), wrt=[2])
    assert_close(partial(x, y).to_dense(), stock[:, 2, :, 2])


def test_dueling_kernel_runs_in_an_exact_gp():
    class Duels(gpytorch.models.ExactGP):
        def forward(self, x):
            return gpytorch.distributions.MultivariateNormal(x[:, 0] * 0, self.kernel(x))

    pairs = points(30, 2)
    model = Duels(pairs, pairs[:, 0] - pairs[:, 1], gpytorch.likelihoods.GaussianLikelihood())
    model.kernel = DuelingKernel(kernels.RBFKernel())
    model.likelihood.noise = 1e-3
    mean = model.double().eval()(tensor([[0.8, 0.3], [0.3, 0.8]])).mean
    assert_close(mean, tensor([0.5, -0.5]), atol=0.02, rtol=0)


@pytest.mark.parametrize(
    ("kernel", "operator", "message"),
    [
        (kernels.MaternKernel(0.5), gradient, r"nu=0.5\) is too rough"),
        (kernels.MaternKernel(1.5), hessian, r"nu=1.5\) is too rough"),
        (kernels.ScaleKernel(kernels.PeriodicKernel()), gradient, "PeriodicKernel"),
        (kernels.RBFKernel() * kernels.PeriodicKernel(), gradient, "PeriodicKernel"),
    ],
)
def test_derivatives_that_would_be_wrong_are_refused(kernel, operator, message):
    with pytest.raises(ValueError, match=message):
        Gram(kernel.double())(operator(points(2, 2)), value(points(2, 2)))


def test_operations_on_functionals_are_the_same_operations_on_their_gram_rows():
    gram, x = Gram(kernels.MaternKernel().double()), points(3, 2)
    parts = [value(x), gradient(x), hessian(x), directional(x, x), difference(x, x.flip(0))]
    a, probe = stack(parts), stack([value(points(4, 2, seed=2)), gradient(points(1, 2, seed=3))])
    rows, weights, some = gram(a, probe), points(len(a), seed=4), torch.tensor([1, 4, 5, 11, 22])
    assert_close(gram(a * weights - a, probe), rows * (weights[:, None] - 1))
    assert_close(gram(a.sum(weights), probe)[0], weights @ rows)
    assert_close(gram(layout.select(a, some), probe), rows[some])
    assert_close(gram(layout.select(a, some).mean(), probe)[0], rows[some].mean(0))
    assert_close(gram.diagonal(a), gram(a, a).diagonal())
    assert layout.level(a).tolist() == [1] * 3 + [0] * 21
    offsets = points(2, 2, seed=5)
    shifted = gradient(x + offsets[0]) * 2.0 - gradient(x + offsets[1])
    assert_close(gram(gradient(x).convolve(offsets, tensor([2, -1])), a), gram(shifted, a))


def test_a_batch_is_its_members_even_where_they_share_points():
    gram, x = Gram(kernels.RBFKernel().double()), points(5, 2)[torch.arange(140) ** 2 % 5]
    x = x.view(70, 2, 2)

    def operator(x):
        return stack([difference(x[..., :1, :], x[..., 1:, :]), gradient(x)])

    probe = gradient(points(3, 2, seed=1))
    assert layout.terms(operator(x).flatten())[0].atoms <= 5
    assert_close(gram(operator(x), probe), torch.stack([gram(operator(p), probe) for p in x]))
    each = torch.stack([gram(operator(p), operator(p)) for p in x])
    assert_close(gram(operator(x), operator(x)), each)


def test_a_difference_quotient_tends_to_the_derivative():
    gram, x, step = Gram(kernels.RBFKernel().double()), points(3, 2), tensor([1e-7, 0])
    quotient = -(value(x) - value(x + step)) / 1e-7
    assert_close(gram(quotient, value(x)), gram(gradient(x, [0]), value(x)), atol=1e-6, rtol=0)
