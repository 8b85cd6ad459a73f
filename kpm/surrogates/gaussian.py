"""One Gaussian process of a study's results, with the map between its units and the user's."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from gpytorch.kernels import AdditiveKernel
from scipy.linalg import hadamard
from torch import Tensor

from kpm.acquisition.kernel_belief import Actions, KernelBelief
from kpm.acquisition.measurements import Measurement
from kpm.feedback.records import Voter
from kpm.functionals import Functionals, layout
from kpm.models.fitting import MOST_AXES, laplace_axes, log_posterior, shifted
from kpm.models.gp import FunctionalGP
from kpm.models.likelihoods import FAINT, Sites
from kpm.models.posterior.process import Process
from kpm.space.parameters import Array
from kpm.surrogates import diagnostics, warp
from kpm.surrogates.dataset import Dataset, FieldData, restricted
from kpm.surrogates.fit import Member, Occasion, Sets
from kpm.surrogates.hyperparameters import Hyperparameters, Values, pack, unpack
from kpm.surrogates.kernels import bowl_mean, reshaped
from kpm.surrogates.predictive import Predictive
from kpm.surrogates.scaling import Scaling

TOLERANCE = 0.02
"""How far expectation propagation converges in a study, in standard deviations."""

ENOUGH = 10
"""A global model of numbers needs a row for each parameter, up to this many."""

SURE, WORTH = 3.0, 0.1
"""The caution with which a recommendation leaves a reading that may be exact, and any other."""

SLIP = 4.0
"""The nats of evidence that an outlier costs."""


class Recipe(NamedTuple):
    """What a Gaussian process is before any result.

    Attributes:
        template: Its hyperparameters with their priors.
        reshapes: Whether its kernel follows a metric and a trust region's span.
        prior: Whether the study's prior is its mean.
        anchor: The value at which its constant mean is held, or None.
    """

    template: Hyperparameters
    reshapes: bool
    prior: bool = False
    anchor: float | None = None


class Learned(NamedTuple):
    """What a Gaussian process has learned, beside the results themselves. It is JSON.

    Attributes:
        parameters: The raw hyperparameters, or None for the template's.
        scaling: The centre and scale of the readings, or None to take them afresh.
        warp: The numbers of the warp, if any.
        metric: The packed metric of a global model.
        weight: The factor on the study's prior, in units of its rate.
        outliers: The positions of the results that are left out.
        sites: For each field of votes, expectation propagation's packed sites.
        fitted: How many results there were when the hyperparameters were last fitted.
        seen: How many there were when they were last searched for outliers.
    """

    parameters: Values | None = None
    scaling: list[float] | None = None
    warp: list[float] | None = None
    metric: str | None = None
    weight: float = 1.0
    outliers: list[int] = []  # noqa: RUF012 (no default is changed in place)
    sites: dict[str, str] = {}  # noqa: RUF012
    fitted: int = 0
    seen: int = 0


class GaussianFit(Member):
    """The Gaussian process that `learned` makes of the results.

    The user's objective, after the warp, is `offset` + `signed_unit` × the model's.

    Args:
        own: Hyperparameters that may be fitted in place. By default they are shared.
    """

    _seen: tuple[GaussianFit, Callable[[FunctionalGP], FunctionalGP]] | None = None

    def __init__(
        self, recipe: Recipe, data: Dataset, learned: Learned, own: Hyperparameters | None = None
    ) -> None:
        self.recipe, self.data, self.learned, self.setup = recipe, data, learned, data.setup
        self.own = own or recipe.template.shared(learned.parameters)
        self.warp = warp.Logarithm(*learned.warp) if learned.warp else warp.Warp()
        trust = data.trust
        self.metric = unpack(learned.metric) if learned.metric else None
        self.metric = trust.metric if trust else self.metric
        self._rate = trust.stretch / trust.span if trust and self.setup.task.fit else None
        self.scaling = Scaling(*learned.scaling) if learned.scaling else self.fresh_scaling()
        self._scale = self.scaling.divisor * self.setup.sign
        self.offset = self.scaling.centre * self.setup.total
        self.signed_unit = self._scale * self.setup.objective.weight
        self.unit, self.outliers = abs(self.signed_unit), learned.outliers

    def fresh_scaling(self) -> Scaling:
        """The scaling that suits its rows."""
        if not self.setup.task.fit:
            return Scaling(0.0, 1.0)
        anchor = self.recipe.anchor
        anchor = anchor if anchor is None else float(self.warp(np.array(anchor)))
        own = Scaling.of([field.rows for field in self.fields if field.has_units], anchor)
        if self.recipe.prior and self.data.prior and not self.data.trust:
            return self.data.prior.widened(own, bool(self.fields))
        return own

    @cached_property
    def fields(self) -> list[FieldData]:
        """The rows that it holds, in the order of the model's readings."""
        data, outliers = self.data, self.learned.outliers
        fields = restricted(data.fields, ~data.mask(outliers)) if outliers else data.fields
        fields = [self.warp.field(field, data.values) for field in fields]
        return [field.resized(self._rate) for field in fields] if self._rate else fields

    @cached_property
    def model(self) -> FunctionalGP:
        own, data = self.own, self.data
        trend: Any = bowl_mean(own.kernel, self.setup, self.metric)
        readings = [
            field.readings(own, self.scaling.centre, self._scale, self._sites(field))
            for field in self.fields
        ]
        kernel = own.kernel
        if self.recipe.reshapes:
            kernel = reshaped(kernel, self.setup, self.metric, data.trust)
            kernel = kernel if own.effects is None else AdditiveKernel(kernel, own.effects)
        if self.recipe.prior and data.prior:
            trend = data.prior.trend(
                [f.functionals for f in self.fields if f.has_units],
                self.learned.weight * data.prior.rate,
                self.scaling,
            )
        taste = own.taste if any(field.ballots is not None for field in self.fields) else None
        return FunctionalGP(
            readings, kernel, own.mean, self.setup.objective,
            trend=trend, taste=taste, tolerance=TOLERANCE,
        )  # fmt: skip

    @cached_property
    def process(self) -> Process:
        """Its posterior process, which must not be asked for before it has been fitted."""
        return self.model.process

    def changed(self, **changes: Any) -> GaussianFit:
        """A fit with these changes to what was learned, whose hyperparameters may be fitted."""
        learned = self.settled(**changes)
        own = self.recipe.template.copy(learned.parameters)
        return GaussianFit(self.recipe, self.data, learned, own)

    def varied(self, data: Dataset | None = None, **changes: Any) -> GaussianFit:
        """A fit with the same hyperparameters, and these other results or changes."""
        return GaussianFit(self.recipe, data or self.data, self.settled(**changes), self.own)

    def settled(self, **changes: Any) -> Learned:
        """What it has learned, with the values and sites at which its model now stands."""
        sites = dict(self.learned.sites)
        if "model" in vars(self) and not all(field.has_units for field in self.fields):
            for field, new in zip(self.fields, self.model.sites, strict=True):
                if new is not None:
                    table = self._site_table(field)
                    table[:, field.positions] = torch.stack(new).cpu().numpy()
                    sites[field.key] = pack(table)
        now: Any = {"parameters": self.own.values(), "scaling": [*self.scaling], "sites": sites}
        return self.learned._replace(**now | changes)

    def _site_table(self, field: FieldData) -> Array:
        """`2 x rows`, for at least all of the field's rows that it holds."""
        stored = unpack(self.learned.sites.get(field.key, ""), 2)
        more = max(field.positions[-1] + 1 - stored.shape[1], 0)
        return np.hstack([stored, np.tile([[FAINT], [0.0]], more)])

    def _sites(self, field: FieldData) -> Sites | None:
        if field.key not in self.learned.sites:
            return None
        return Sites(*self.setup.tensor(self._site_table(field)[:, field.positions]))

    @cached_property
    def evidence(self) -> float:  # type: ignore[override]
        """Of the readings as they were told, so with the Jacobian of the warp and the scaling."""
        some = self.data.thinned()
        fit = self if some is self.data else self.varied(some)
        wild = restricted(some.fields, some.mask(self.outliers)) if self.outliers else []
        sizes = [(field.rows.mean - self.scaling.centre * field.rows.level).abs() for field in wild]
        outliers = sum(float((2 * each + self.scaling.divisor).log().sum()) for each in sizes)
        outliers += SLIP * len(self.outliers)  # each has a density as wide as it is large
        # A metric's entries were fitted to these very results, and each costs half a nat.
        d = int(self.setup.space.continuous.sum()) if self.learned.metric else 0
        return log_posterior(fit.model) + float(fit.log_jacobian.sum()) - outliers - d * (d - 1) / 4

    @cached_property
    def effort(self) -> int:  # type: ignore[override]
        own = layout.terms(self.objective(self.data.points[:1]))[0].atoms
        anchors = (update.anchors.functionals for update in self.process.updates)
        called = self.data.prior.effort if self.recipe.prior and self.data.prior else 0
        return called + own * sum(term.atoms for each in anchors for term in layout.terms(each))

    @property
    def log_jacobian(self) -> Array:
        """For each row, the logarithm of the factor from the user's reading to the model's."""
        scale = np.log(self.scaling.divisor)
        return np.concatenate(
            [np.zeros(0), *(f.stretch - scale * f.has_units for f in self.fields)]
        )

    # In the model's units.

    def objective(self, x: Array) -> Functionals:
        return self.setup.objective(self.setup.tensor(x))

    def mean(self, x: Array) -> Array:
        return self.process.mean(self.objective(x)).cpu().numpy()

    def mean_and_slope(self, x: Array) -> tuple[Array, Array]:
        process = self.process
        with torch.enable_grad():
            at = self.setup.tensor(x).requires_grad_()
            mean = process.mean(self.setup.objective(at))
        if not mean.requires_grad:
            return mean.numpy(force=True), 0 * x
        (slope,) = torch.autograd.grad(mean, at, torch.ones_like(mean))
        return mean.numpy(force=True), slope.numpy(force=True)

    def marginals(self, x: Array) -> tuple[Array, Array]:
        """The means and variances at `n x d` points, in the model's units."""
        rows = self.process.project(self.objective(x))
        return rows.mean.cpu().numpy(), self.process.variance(rows).cpu().numpy()

    def joint(self, x: Array) -> tuple[Array, Array]:
        rows = self.process.project(self.objective(x))
        return rows.mean.cpu().numpy(), self.process.covariance(rows, rows).cpu().numpy()

    def leads(self, x: Array) -> tuple[Array, Array]:
        process = self.process
        if process.iterative:  # each variance would cost a solve
            return (mean := self.mean(x)) - mean[0], np.full(len(x), np.ptp(mean) + 1)
        rows = process.project(self.objective(x))
        variance, first = process.variance(rows), rows.mean.new_zeros(1).long()
        variance = variance + variance[0] - 2 * process.covariance(rows[first], rows)[0]
        return (rows.mean - rows.mean[0]).cpu().numpy(), variance.clamp_min(0).sqrt().cpu().numpy()

    def to_model(self, value: Array) -> Array:
        return (self.warp(value) - self.offset) / self.signed_unit

    def measurements(self, kind: str, x: Tensor) -> list[Measurement]:
        """What a kind would read at `n x points x d` settings."""
        model = self.setup.observation_models[kind]
        model = replace(model, rate=self._rate) if self._rate else model
        return model.measurements(x, self.own.likelihoods[kind], self.scaling.divisor)

    def belief(self, contenders: Array, sets: Sets) -> KernelBelief:
        setup, batches = self.setup, []
        for name, at in sets.items():
            kind, reward = setup.task.kinds[name].feedback, setup.observation_models[name].reward
            points, measure = setup.tensor(contenders[at]), partial(self.measurements, name)
            earned = self.downtime(contenders) if kind.invasive else reward
            batches.append(Actions(setup.tensor(at), points, earned, measure, kind.cost))
        return KernelBelief(self.model, self.objective(contenders), batches, setup.observes_level)

    def draw(self, rng: np.random.Generator, occasion: Occasion) -> GaussianFit:
        planned = [
            part
            for kind, x in occasion.pending.items()
            for part in self.measurements(kind, self.setup.tensor(x))
        ]
        return self._viewing(lambda model: model.anticipating(planned)) if planned else self

    def _viewing(self, look: Callable[[FunctionalGP], FunctionalGP]) -> GaussianFit:
        """The same fit, with this view of its model under any hyperparameters."""
        view, model = copy(self), look(self.model)
        for name in ("_components", "predictive"):
            vars(view).pop(name, None)
        vars(view).update(model=model, process=model.process, _seen=(self, look))
        return view

    @cached_property
    def _components(self) -> list[FunctionalGP]:
        """Equally likely models, whose mixture carries the doubt about the hyperparameters.

        They are four opposite pairs, each a standard deviation along every axis of a Laplace
        approximation. Where there is none, the fitted model stands for all.
        """
        if self._seen:
            return [*map(self._seen[1], self._seen[0]._components)]
        fitted = self.setup.task.fit and self.scaling.scale and not self.data.exact_here
        if (axes := laplace_axes(self.model) if fitted else None) is None:
            return [self.model]
        moves = hadamard(MOST_AXES)[:4, : len(axes)] @ axes
        models = [shifted(self.changed().model, move) for move in (*moves, *-moves)]
        return [each for each in models if each is not None] or [self.model]

    # In the user's units.

    @cached_property
    def predictive(self) -> Predictive:
        return Predictive(self, [model.process for model in self._components])

    @cached_property
    def inflation(self) -> float:  # type: ignore[override]
        if self._seen:
            return self._seen[0].inflation
        return diagnostics.inflation(*diagnostics.latest_errors(self))

    def expected(self, x: Array) -> Array:
        return self.predictive.expected(x)

    def posterior(self, x: Array) -> tuple[Array, Array]:
        return self.predictive.posterior(x)

    def sample(self, x: Array, count: int, rng: np.random.Generator) -> Array:
        return self.predictive.sample(x, count, rng)

    def to_user(self, mean: Array) -> Array:
        """The objective, from the model's units to the user's."""
        return self.warp.inverse(self.offset + self.signed_unit * mean)

    @property
    def overconfident(self) -> bool:  # type: ignore[override]
        """Under votes alone, most doubt far away is about the scale."""
        return self.setup.task.fit and self.data.numeric

    @property
    def caution(self) -> float:  # type: ignore[override]
        if not self.setup.task.fit:
            return 0.0
        valued = self.data.exact is not False and not np.isnan(self.data.values).all()
        steady = not np.ptp(self.data.points[:, ~self.setup.space.decided], axis=0).any()
        exact = steady and (valued or self.data.exact_here)
        return self.inflation - 1 + WORTH + (SURE if exact else 0.0)

    @property
    def untested(self) -> bool:  # type: ignore[override]
        """A process fitted to one invasive look is too sure of its own lengthscales."""
        kinds, results = self.setup.task.kinds, self.data.results
        if not any(kind.feedback.invasive for kind in kinds.values()) or not self.setup.task.fit:
            return False
        looks = [each.id for each in results if kinds[each.feedback].feedback.invasive]
        return len(looks) == 1 and not any(each.reason and each.id > looks[0] for each in results)

    @property
    def ready(self) -> bool:
        space, rows = self.setup.space, self.data.rows
        if self.data.trust or self.data.prior or not self.setup.has_units:
            return rows > 0
        enough = min(len(space.chosen), ENOUGH, space.size - 1)
        return bool(self.scaling.scale) and rows >= max(enough, 1)

    def seen_by(self, voter: str, own: bool) -> GaussianFit:
        """One who has not answered yet has the population's taste, with more doubt."""
        if self.model.taste is None:
            return self
        number = [*self.data.voters, voter].index(voter)
        return self._viewing(lambda model: model.seen_by(number, own))

    def voters(self) -> list[Voter]:
        return diagnostics.voters(self._seen[0] if self._seen else self)

    def noise_share(self, results: list[int]) -> float:
        noise, squares, mask = 0.0, 1e-300, self.data.mask(results)
        for field, readings in zip(self.fields, self.model.readings, strict=True):
            if field.has_units:
                rows = mask[field.results] & (field.rows.level == 0).cpu().numpy()
                noise += (readings.likelihood.noise_std or 0) ** 2 * rows.sum()
                squares += readings.values[rows].square().sum().item()
        return noise / squares

    def forecast(self, results: list[int]) -> Array | None:
        found = diagnostics.cross_validated(self, results)
        return None if found is None else found.log_p

    def repeat(self) -> tuple[int, str] | None:
        return super().repeat() or diagnostics.noise_check(self)

    def notes(self, point: Array) -> Iterator[str]:
        if self.data.informative > 1 and not self.scaling.scale and not self.data.trust:
            yield "The readings have never varied, so nothing tells one setting from another."
        else:
            yield from super().notes(point)

    def surprise(self, kind: str, x: Array, readings: list[Array]) -> str:
        return diagnostics.surprise(self, kind, x, readings)

    def describe(self) -> str:
        kernel = next(m for m in self.own.kernel.modules() if not hasattr(m, "base_kernel"))
        parts = [f"a Gaussian process with the kernel {type(kernel).__name__}"]
        parts += [] if self.metric is None else ["a learned metric"]
        parts += ["a logarithm that pulls in the worst values"] if self.learned.warp else []
        if self.recipe.prior and self.data.prior:
            parts.append(
                f"{self.learned.weight * self.data.prior.rate:.2g} times the prior as its mean"
            )
        if self.setup.task.fit and not self.data.trust and (why := warp.obstacle(self.data)):
            parts.append(f"no warp as {why}")
        if self.fields and not diagnostics.can_validate(self):
            parts.append("no check for outliers as the solver for so many rows cannot make one")
        return ", ".join(parts)

    def rows(self, functionals: Functionals) -> tuple[Array, Array]:
        """The means and variances of any rows, before the scaling but after the warp."""
        rows = self.process.project(functionals)
        mean = rows.mean * self._scale + self.scaling.centre * layout.level(functionals)
        return mean.cpu().numpy(), self.process.variance(rows).cpu().numpy() * self._scale**2
