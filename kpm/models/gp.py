"""The Gaussian process over mixed functionals, as a BoTorch model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any

import torch
from botorch.acquisition.objective import PosteriorTransform
from botorch.models.model import FantasizeMixin, Model
from botorch.posteriors import GPyTorchPosterior, Posterior
from gpytorch.distributions import MultivariateNormal
from gpytorch.kernels import Kernel
from gpytorch.means import ConstantMean, ZeroMean
from gpytorch.models import GP
from linear_operator import to_linear_operator
from torch import Tensor

from kpm.functionals import Functionals, layout, value
from kpm.kernels.gram import Gram
from kpm.models.likelihoods import Gaussian, Likelihood, Readings, Sites
from kpm.models.posterior.inference import anticipate, infer
from kpm.models.posterior.panel import with_voter
from kpm.models.posterior.process import Process
from kpm.models.posterior.propagation import verdict_on
from kpm.models.priors import default_kernel
from kpm.models.probit import Probit
from kpm.models.voters import Taste, Verdict

NEXT_TO_NONE = 1e-6
"""The noise variance of a new value when none has been read: BoTorch's least fixed noise."""


class FunctionalGP(Model, FantasizeMixin, GP):
    """A Gaussian process f, given any mixture of values, duels, derivatives and weighted sums.

    The posterior is exact for Gaussian readings, and by expectation propagation for duels. It is
    cached, and follows every change of the hyperparameters. Tensors are float64, and the model
    lives on the device of its readings.

    Args:
        readings: What has been observed.
        kernel: Any GPyTorch kernel. The default suits inputs on the unit cube and readings of
            about unit size.
        mean: The prior mean: a constant, by default learned from 0, or `ZeroMean()`.
        objective: The functionals that `posterior` predicts at `... x n x d` points.
        trend: A known function that is added to the prior mean. Given m functionals, it returns
            the `m` numbers that they read of that function.
        taste: How far the utilities of the voters in `Readings.ballots` differ from f.
        tolerance: How far expectation propagation converges, in posterior standard deviations.

    Raises:
        ValueError: If it has neither readings nor a kernel, or the mean is of another kind.

    Examples:
        >>> from kpm.functionals import difference
        >>> from kpm.models import FunctionalGP, Probit, Readings
        >>> a, b = torch.tensor([[0.2]]).double(), torch.tensor([[0.8]]).double()
        >>> model = FunctionalGP([Readings(difference(a, b), torch.ones(1), Probit())])
        >>> bool(model.posterior(a).mean > model.posterior(b).mean)
        True
    """

    _zero: Tensor

    def __init__(
        self,
        readings: Sequence[Readings],
        kernel: Kernel | None = None,
        mean: ConstantMean | ZeroMean | None = None,
        objective: Callable[[Tensor], Functionals] = value,
        *,
        trend: Callable[[Functionals], Tensor] | None = None,
        taste: Taste | None = None,
        tolerance: float = 1e-6,
    ) -> None:
        super().__init__()
        self.trend, self.tolerance = trend, tolerance
        self.readings, self.objective = [replace(r) for r in readings], objective
        likelihoods = [r.likelihood for r in readings]
        points = layout.terms(readings[0].functionals)[0].points if readings else None
        if kernel is None:
            if points is None:
                raise ValueError("a model with no readings needs a kernel")
            numeric = any(each.noise_std is not None for each in likelihoods)
            kernel = default_kernel(points.shape[-1], votes=not numeric)
        if mean is not None and not isinstance(mean, ConstantMean | ZeroMean):
            raise ValueError(f"mean must be a ConstantMean or ZeroMean, not {type(mean).__name__}")
        zero = next(kernel.parameters(), torch.zeros((), device="cpu")).new_zeros(())
        self.register_buffer("_zero", zero, persistent=False)  # it follows the model's device
        self.covar_module, self.mean_module = kernel, ConstantMean() if mean is None else mean
        self.likelihoods = torch.nn.ModuleList(dict.fromkeys(likelihoods))
        self.taste = taste
        self.to(device=None if points is None else points.device, dtype=torch.float64)
        self._cache: tuple[Tensor, Process] | None = None

    @property
    def num_outputs(self) -> int:
        return 1

    @property
    def batch_shape(self) -> torch.Size:
        shapes = [(r.values.shape[:-1], r.functionals.batch_shape) for r in self.readings]
        return torch.broadcast_shapes(*(shape for pair in shapes for shape in pair))

    @property
    def datapoints(self) -> Tensor:
        """`n x d`, the points that the readings involve. BoTorch's EUBO takes its dtype from it."""
        points = [
            t.points.flatten(0, -2) for r in self.readings for t in layout.terms(r.functionals)
        ]
        return torch.cat(points) if points else self._zero.new_zeros(0, 0)

    @property
    def likelihood(self) -> Gaussian:
        """The noise of a new value: that of the values so far, or else next to none."""
        for r in self.readings:
            noise = r.likelihood._for_new_value()
            if noise is not None and layout.level(r.functionals).all():
                return noise
        return Gaussian(self._zero + NEXT_TO_NONE)

    def _prior(self) -> Process:
        constant = self._zero + getattr(self.mean_module, "constant", 0)
        taste = 0.0 if self.taste is None else self.taste.share
        return Process(Gram(self.covar_module), constant, taste=taste, trend=self.trend)

    def _hyperparameters(self) -> Tensor:
        with torch.no_grad():
            return torch.cat([t.flatten() for t in (*self.parameters(), *self.buffers())])

    @property
    def process(self) -> Process:
        """The posterior at the present hyperparameters."""
        now = self._hyperparameters()
        if self._cache is None or not torch.equal(self._cache[0], now):
            with torch.no_grad():
                process, self.readings = infer(self._prior(), self.readings, self.tolerance)
            self._cache = now, process
        return self._cache[1]

    @property
    def sites(self) -> list[Sites | None]:
        """For each set of readings, where expectation propagation ended, if it was needed."""
        _ = self.process
        return [r.sites for r in self.readings]

    def anticipating(self, planned: Sequence[tuple[Functionals, Likelihood]]) -> FunctionalGP:
        """A view of the model as it will be once these have been read and came out as expected."""
        return self._view(anticipate(self.process, planned))

    def seen_by(self, voter: int, own: bool) -> FunctionalGP:
        """A view in which this voter answers next. If `own`, it predicts their utility, not f."""
        process = with_voter(self.process, voter)
        return self._view(replace(process, respondent=voter, subject=voter if own else None))

    def verdict(self) -> Verdict | None:
        """What the votes say of their voters' habits, or None if no vote names its voter."""
        updates = self.process.updates
        if not any(r.ballots and r.sites for r in self.readings):
            return None
        sizes = [len(r.functionals) for r in self.readings]
        moments = (each.split(sizes) for each in updates[0].marginals())  # type: ignore[attr-defined]
        return verdict_on(
            [
                (r, r._cavity(mean, variance, r.sites))
                for r, mean, variance in zip(self.readings, *moments, strict=True)
                if r.ballots and r.sites
            ]
        )

    def _view(self, process: Process) -> FunctionalGP:
        view = copy(self)
        view._cache = self._hyperparameters(), process
        return view

    def forward(self, x: Tensor) -> MultivariateNormal:
        """The prior of the objective at `... x n x d` points."""
        return _distribution(self._prior(), self.objective(x))

    def posterior_of(self, functionals: Functionals) -> MultivariateNormal:
        """The joint posterior of any functionals, differentiable in their points."""
        return _distribution(self.process, functionals)

    def posterior(  # type: ignore[override]
        self,
        X: Tensor,
        output_indices: list[int] | None = None,
        observation_noise: bool | Tensor = False,
        posterior_transform: PosteriorTransform | None = None,
    ) -> Posterior:
        """The posterior of the objective at `batch x q x d` points."""
        noise = None
        if isinstance(observation_noise, Tensor):
            noise = observation_noise.squeeze(-1)
        elif observation_noise:
            noise = self.likelihood.variance.detach()
        result = GPyTorchPosterior(_distribution(self.process, self.objective(X.double()), noise))
        return result if posterior_transform is None else posterior_transform(result, X=X)

    def condition(self, *readings: Readings) -> FunctionalGP:
        """A new model with these readings too, and a copy of the hyperparameters.

        Gaussian readings extend the Cholesky factor by a block. With duels, expectation
        propagation goes on from its last sites. Batched readings give a batched model, in which
        the earlier duels' sites are held fixed.
        """
        parent, every = self.process, [*self.readings, *readings]
        modules = (self.covar_module, self.mean_module, *(r.likelihood for r in every))
        kernel, mean, *likelihoods = deepcopy(modules)
        every = [replace(r, likelihood=new) for r, new in zip(every, likelihoods, strict=True)]
        child = FunctionalGP(
            every,
            kernel,
            mean,
            self.objective,
            trend=self.trend,
            taste=deepcopy(self.taste),
            tolerance=self.tolerance,
        )
        exact = all(r.likelihood._conjugate for r in every)
        if exact or all(r._batched for r in readings):
            child.requires_grad_(False)  # so that only the new points carry gradients
            new = child.readings[len(self.readings) :]
            child._cache = child._hyperparameters(), infer(parent, new, self.tolerance)[0]
            originals = torch.nn.ModuleList([*modules, *filter(None, [self.taste])]).parameters()
            for own, original in zip(child.parameters(), originals, strict=True):
                own.requires_grad_(original.requires_grad)
        return child

    def condition_on_observations(
        self, X: Tensor, Y: Tensor, noise: Tensor | None = None, **kwargs: Any
    ) -> FunctionalGP:
        """`condition` on observations of the objective at `... x n x d` points.

        `Y` holds `... x n x 1` values. On a model with duels it may instead hold `m x 2`
        comparisons, as for `PairwiseGP`: the index in `X` of the winner, then that of the loser.
        """
        X, Y = X.double(), torch.as_tensor(Y, device=X.device)
        if Y.shape[-1:] == (1,):
            noisy = self.likelihood if noise is None else Gaussian(noise.squeeze(-1))
            return self.condition(Readings(self.objective(X), Y.squeeze(-1), noisy))
        duel = next((each for each in self.likelihoods if isinstance(each, Probit)), None)
        indices = torch.arange(X.shape[-2], device=X.device)
        if duel is None or Y.shape[1:] != (2,) or not torch.isin(Y, indices).all():
            raise ValueError(
                f"Y of shape {tuple(Y.shape)} is neither n x 1 values nor, for a model with duels, "
                "m x 2 indices into X"
            )
        winners, losers = (self.objective(X[..., side, :]) for side in Y.long().T)
        return self.condition(Readings(winners - losers, X.new_ones(len(Y)), duel))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> FunctionalGP:
        """`to` and `cuda` take the readings along."""
        before = self._zero.device
        super()._apply(fn, recurse)
        if (device := self._zero.device) != before:
            self.readings, self._cache = [r._to(device) for r in self.readings], None
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_cache": None}


def _distribution(
    process: Process, functionals: Functionals, noise: Tensor | None = None
) -> MultivariateNormal:
    projection = process.project(functionals)
    mean, covariance = projection.mean, process.covariance(projection, projection)
    covariance = ((covariance + covariance.mT) / 2).expand(*mean.shape, -1)
    if noise is not None:
        covariance = covariance + torch.diag_embed(noise.expand_as(mean))
    return MultivariateNormal(mean, to_linear_operator(covariance))
