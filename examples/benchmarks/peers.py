"""The peers, each driven through its public interface as its own documentation suggests."""

import contextlib
import math
from functools import cache

import gpytorch
import numpy as np
import optuna
import scipy.optimize
import torch
from botorch.acquisition import AcquisitionFunction, PosteriorMean
from botorch.acquisition.logei import qLogNoisyExpectedImprovement
from botorch.acquisition.preference import AnalyticExpectedUtilityOfBestOption
from botorch.exceptions import ModelFittingError
from botorch.fit import fit_gpytorch_mll
from botorch.models import PairwiseGP, PairwiseLaplaceMarginalLogLikelihood, SingleTaskGP
from botorch.models.gpytorch import GPyTorchModel
from botorch.optim import optimize_acqf
from botorch.optim.fit import fit_gpytorch_mll_scipy
from botorch.sampling import SobolQMCNormalSampler
from optuna_dashboard.preferential import create_study
from optuna_dashboard.preferential.samplers.gp import PreferentialGPSampler
from torch.quasirandom import SobolEngine

from examples.benchmarks.trials import BudgetSpent, FunctionTrial
from kpm.problems import Function

ADAM_STEPS = (0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.3)
ADAM_TUNING_SEEDS = range(1000, 1030)


def sobol(trial: FunctionTrial, n: int) -> torch.Tensor:
    """A space-filling start of n points."""
    return SobolEngine(trial.dim, scramble=True, seed=trial.seed).draw(n, dtype=torch.float64)


def maximise(
    acquisition: AcquisitionFunction, dim: int, q: int = 1, restarts: int = 3, samples: int = 256
) -> torch.Tensor:
    """The q points of the unit cube that maximise an acquisition function."""
    cube = torch.tensor([[0.0] * dim, [1.0] * dim], dtype=torch.float64)
    return optimize_acqf(acquisition, cube, q, num_restarts=restarts, raw_samples=samples)[0]


def recommend(model: torch.nn.Module, dim: int) -> np.ndarray:
    """The maximiser of a BoTorch model's posterior mean."""
    return maximise(PosteriorMean(model), dim, restarts=10, samples=2048)[0].numpy()


def ranked(trial: FunctionTrial, pair: torch.Tensor) -> torch.Tensor:
    """The pair after a duel, with the winner first."""
    return pair if trial.duel(*pair.numpy()) == "a" else pair.flip(0)


def fit_pairwise(shown: list[torch.Tensor], duels: list | None = None) -> PairwiseGP:
    """A PairwiseGP with its default priors, fitted to `duels` or to pairs whose first point won."""
    order = torch.tensor(duels) if duels else torch.arange(2 * len(shown)).reshape(-1, 2)
    model = PairwiseGP(torch.cat(shown), order)
    with contextlib.suppress(ModelFittingError):  # the model keeps its initial hyperparameters
        fit_gpytorch_mll(PairwiseLaplaceMarginalLogLikelihood(model.likelihood, model))
    return model.eval()


def pairwise_eubo(trial: FunctionTrial) -> np.ndarray:
    """BoTorch's preference loop: d + 1 space-filling duels, then a fresh fit and EUBO."""
    start = sobol(trial, 2 * (trial.dim + 1)).reshape(-1, 2, trial.dim)
    pairs = [ranked(trial, pair) for pair in start]
    while trial.left:
        eubo = AnalyticExpectedUtilityOfBestOption(fit_pairwise(pairs))
        pairs.append(ranked(trial, maximise(eubo, trial.dim, q=2)))
    return recommend(fit_pairwise(pairs), trial.dim)


def random_duels(trial: FunctionTrial) -> np.ndarray:
    """Uniformly random duels, and one PairwiseGP at the end."""
    pairs = torch.from_numpy(trial.rng.random((trial.budget, 2, trial.dim)))
    return recommend(fit_pairwise([ranked(trial, pair) for pair in pairs]), trial.dim)


def optuna_dashboard(trial: FunctionTrial) -> np.ndarray:
    """The preference sampler with its defaults. The winner stays, and is recommended at the end."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = create_study(n_generate=2, sampler=PreferentialGPSampler(seed=trial.seed))

    def ask() -> tuple[optuna.Trial, np.ndarray]:
        option = study.ask()
        return option, np.array([option.suggest_float(f"x{i}", 0, 1) for i in range(trial.dim)])

    winner = ask()
    while trial.left:
        loser = ask()
        if trial.duel(winner[1], loser[1]) == "b":
            winner, loser = loser, winner
        study.report_preference(winner[0], loser[0])
    return winner[1]


class GradientGP(gpytorch.models.ExactGP, GPyTorchModel):
    """GPyTorch's derivative GP. It needs values, so it gets zeros under a noise of 1e8.

    The firm prior on short lengthscales and the floor under the noise were tuned on seeds that the
    benchmark does not use. With a vague prior, most runs on camel end at a local optimum.
    """

    def __init__(self, x: torch.Tensor, gradients: torch.Tensor) -> None:
        dim = x.shape[-1]
        y = torch.nn.functional.pad(gradients / gradients.square().mean().sqrt(), (1, 0))
        super().__init__(x, y, ValueBlindLikelihood(dim))
        rbf = gpytorch.kernels.RBFKernelGrad(
            ard_num_dims=dim,
            lengthscale_prior=gpytorch.priors.LogNormalPrior(math.log(0.14 * dim**0.5), 0.15),
            lengthscale_constraint=positive(0.02, start=0.3),
        )
        self.kernel = gpytorch.kernels.ScaleKernel(
            rbf, outputscale_constraint=positive(1e-4, start=0.1)
        )
        self.double()

    def forward(self, x: torch.Tensor) -> gpytorch.distributions.MultitaskMultivariateNormal:
        mean = x.new_zeros(*x.shape[:-1], x.shape[-1] + 1)
        return gpytorch.distributions.MultitaskMultivariateNormal(mean, self.kernel(x))


class ValueBlindLikelihood(gpytorch.likelihoods.MultitaskGaussianLikelihood):
    """One learned noise for all partials, and a fixed, huge one for the values."""

    def __init__(self, dim: int) -> None:
        super().__init__(dim + 1, noise_constraint=gpytorch.constraints.GreaterThan(3e-3))
        self.raw_task_noises.requires_grad_(False)
        self.raw_task_noises.copy_(torch.tensor([1e8] + [-20.0] * dim))
        self.noise = 0.02


def positive(floor: float, start: float) -> gpytorch.constraints.GreaterThan:
    return gpytorch.constraints.GreaterThan(floor, initial_value=start)


def gpytorch_ucb(trial: FunctionTrial) -> np.ndarray:
    """d + 1 space-filling points, then a fresh fit and UCB with √β = 2 in each round."""
    x = sobol(trial, trial.dim + 1)
    gradients = [trial.gradient(point) for point in x.numpy()]
    while True:
        model = GradientGP(x, torch.tensor(np.array(gradients)))
        fit_gpytorch_mll_scipy(gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model))
        if not trial.left:
            return ucb_argmax(model.eval(), trial, root_beta=0.0).numpy()
        point = ucb_argmax(model.eval(), trial, root_beta=2.0)
        gradients.append(trial.gradient(point.numpy()))
        x = torch.cat([x, point[None]])


@torch.no_grad()
def ucb_argmax(model: GradientGP, trial: FunctionTrial, root_beta: float) -> torch.Tensor:
    """The maximiser of mean + √β std of f, by a random search that narrows in stages."""

    def best_of(points: torch.Tensor) -> torch.Tensor:
        posteriors = [model(chunk) for chunk in points.split(64)]  # each is a dense joint
        scores = [f.mean[:, 0] + root_beta * f.variance[:, 0].sqrt() for f in posteriors]
        return points[torch.cat(scores).argmax()]

    uniform = torch.from_numpy(trial.rng.random((256, trial.dim)))
    best = best_of(torch.cat([model.train_inputs[0], uniform]))
    for radius in (0.1, 0.03, 0.01, 0.003):
        near = best + radius * torch.from_numpy(trial.rng.normal(size=(63, trial.dim)))
        best = best_of(torch.cat([best[None], near.clamp(0, 1)]))
    return best


def adam(trial: FunctionTrial, step: float) -> np.ndarray:
    """Projected Adam from a random point. It recommends the mean of its last five iterates."""
    x = torch.from_numpy(trial.rng.random(trial.dim))
    optimiser = torch.optim.Adam([x], lr=step, maximize=True)
    path = []
    while trial.left:
        x.grad = torch.from_numpy(trial.gradient(x.numpy()))
        optimiser.step()
        path.append(x.clamp_(0, 1).numpy().copy())
    return np.mean(path[-5:], axis=0)


@cache
def adam_step(problem: Function) -> float:
    """The step with the least mean final regret on seeds that the benchmark does not use."""

    def final(step: float, seed: int) -> float:
        return float(problem.regret(adam(FunctionTrial(problem, problem.gradients, seed), step)))

    return min(ADAM_STEPS, key=lambda step: sum(final(step, s) for s in ADAM_TUNING_SEEDS))


def tuned_adam(trial: FunctionTrial) -> np.ndarray:
    """Adam with its step tuned for this problem. The tuning is free: no queries and no time."""
    step = adam_step(trial.problem)
    trial.restart_clock()
    return adam(trial, step)


def lbfgsb(trial: FunctionTrial, exact: bool = False) -> np.ndarray:
    """L-BFGS-B from one random point after another. It recommends the best value that it read."""
    read = trial.exact_value_and_gradient if exact else trial.value_and_gradient
    seen = []

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        x = x.clip(0, 1)
        value, gradient = read(x)
        seen.append((value, x))
        return -value, -gradient

    # Under noise a line search cannot converge, so it is cut short in favour of a new start.
    options = {"ftol": 1e-4} if exact else {"maxls": 4}
    with contextlib.suppress(BudgetSpent):
        while True:
            start, cube = trial.rng.random(trial.dim), [(0, 1)] * trial.dim
            scipy.optimize.minimize(loss, start, jac=True, bounds=cube, options=options)
    return max(seen, key=lambda pair: pair[0])[1]


def qlognei(trial: FunctionTrial) -> np.ndarray:
    """SingleTaskGP with its defaults on noisy values: 2d space-filling points, then qLogNEI."""
    x = sobol(trial, 2 * trial.dim)
    values = [trial.value(point) for point in x.numpy()]
    while True:
        model = SingleTaskGP(x, torch.tensor(values, dtype=torch.float64)[:, None])
        with contextlib.suppress(ModelFittingError):
            fit_gpytorch_mll(gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model))
        if not trial.left:
            return recommend(model, trial.dim)
        sampler = SobolQMCNormalSampler(torch.Size([128]))
        point = maximise(qLogNoisyExpectedImprovement(model, x, sampler=sampler), trial.dim)
        values.append(trial.value(point[0].numpy()))
        x = torch.cat([x, point])
