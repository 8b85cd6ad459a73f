"""One model of the ensemble, with the map between its units and the user's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from kpm.acquisition.measurements import Measurement
from kpm.functionals import Functionals
from kpm.kernels import FeatureKernel
from kpm.kernels.features import Zoomed
from kpm.models.gp import FunctionalGP
from kpm.models.likelihoods import FAINT, Sites
from kpm.models.posterior.process import Process
from kpm.models.validation import Validation
from kpm.space.parameters import Array
from kpm.surrogates.dataset import Dataset, FieldData, Indices, restricted
from kpm.surrogates.ensemble import recipes
from kpm.surrogates.hyperparameters import Hyperparameters
from kpm.surrogates.periodic import Unrolled
from kpm.surrogates.scaling import Scaling
from kpm.surrogates.spec import ModelSpec
from kpm.surrogates.state import MemberState, pack, unpack
from kpm.surrogates.warp import Warp, damped

TOLERANCE = 0.02
"""How far expectation propagation converges in a study, in standard deviations."""


class Score(NamedTuple):
    """How a member predicted some results: their log density in the user's units, and so on."""

    log_p: float
    surprise: float
    rows: int


class Member:
    """The model that a `state` makes of the results. Once it is in a fit, it never changes.

    The user's objective, after the warp, is `offset` + `unit` × the model's.

    Args:
        own: Modules with the state's values, if some exist already.
        rescale: Scale the readings afresh, and not as the state says.

    Attributes:
        metric: W, or None for the identity.
    """

    def __init__(
        self,
        spec: ModelSpec,
        data: Dataset,
        name: str,
        state: MemberState,
        own: Hyperparameters | None = None,
        rescale: bool = False,
    ) -> None:
        self.spec, self.data, self.name = spec, data, name
        self.warp = Warp(*state.warp) if state.warp else None
        self.metric = None if state.metric is None else unpack(state.metric)
        self.own = own or recipes.modules(spec, name, state)
        self._rate = None
        if state.window is not None and spec.definition.fit:
            self._rate = (1 if self.metric is None else np.linalg.norm(self.metric, 2)) / state.span
        self.state = state
        self.scaling = self.fresh if rescale else Scaling(*state.scaling)
        self.state = state._replace(scaling=list(self.scaling))
        self._scale = self.scaling.divisor * spec.sign
        self.offset = self.scaling.centre * spec.total
        self.unit = self._scale * spec.objective.weight

    @cached_property
    def fresh(self) -> Scaling:
        """The scaling that suits its rows."""
        numeric = [field.rows for field in self.fields if field.has_units]
        if self.name == recipes.INFORMED and self.spec.trend:
            return self.spec.trend.scaling
        return (
            Scaling.of(numeric, self.spec.anchor) if self.spec.definition.fit else Scaling(0.0, 1.0)
        )

    @cached_property
    def fields(self) -> list[FieldData]:
        """The rows that it holds, in the order of the model's readings."""
        data, fields, state = self.data, self.data.fields, self.state
        if state.window is not None or state.wild:
            held = ~data.mask(state.wild) if state.window is None else data.mask(state.window)
            fields = restricted(fields, held)
        if self.warp:
            fields = [self.warp.field(field, data.values) for field in fields]
        if state.damping:
            fields = [damped(field, state.damping) for field in fields]
        return [field.resized(self._rate) for field in fields] if self._rate else fields

    @cached_property
    def model(self) -> FunctionalGP:
        own, kernel = self.own, self.own.kernel
        readings = [f.readings(own, self.scaling.centre, self._scale) for f in self.fields]
        for each, field in zip(readings, self.fields, strict=True):
            each.sites = self._stored_sites(field)
        space, ours = self.spec.definition.space, self.spec.definition.kernel is None
        if ours and self.state.span and self.metric is None and not space.periodic.any():
            kernel = Zoomed(1 / self.state.span, kernel)
        elif ours and (self.state.span or self.metric is not None):
            metric = np.eye(self.data.points.shape[1]) if self.metric is None else self.metric
            features: Any = self.spec.tensor(metric / (self.state.span or 1))
            if (periodic := self.spec.definition.space.periodic).any() and self.state.centre:
                features = Unrolled(periodic, features.new_tensor(self.state.centre), features)
            with self.spec.device:
                kernel = FeatureKernel(features, kernel)
        informed = self.name == recipes.INFORMED
        return FunctionalGP(
            readings,
            kernel,
            own.mean,
            self.spec.objective,
            trend=self.spec.trend.mean if informed and self.spec.trend else None,
            taste=own.taste if any(f.ballots is not None for f in self.fields) else None,
            tolerance=TOLERANCE,
        )

    @cached_property
    def process(self) -> Process:
        """Its posterior, which is only asked for once it has been fitted."""
        return self.model.process

    def changed(self, rescale: bool = False, **changes: object) -> Member:
        """A member with modules of its own, which may be fitted, and these changes of state."""
        return Member(self.spec, self.data, self.name, self.settled(**changes), None, rescale)

    def settled(self, **changes: object) -> MemberState:
        """Its state with the values and sites at which its model now stands, and these changes."""
        sites = dict(self.state.sites)
        iterated = "model" in vars(self) and not all(f.has_units for f in self.fields)
        for field, new in zip(self.fields, self.model.sites, strict=True) if iterated else ():
            if new is not None:
                table = self._site_table(field)
                table[:, field.positions] = torch.stack(new).cpu().numpy()
                sites[f"{field.kind}/{field.field}"] = pack(table)
        state = self.state._replace(parameters=self.own.values(), sites=sites)
        return state._replace(**changes)  # type: ignore[arg-type]

    def _site_table(self, field: FieldData) -> Array:
        """`2 x rows`, for at least all of the field's rows that it holds."""
        stored = unpack(self.state.sites.get(f"{field.kind}/{field.field}", ""), 2)
        more = max(field.positions[-1] + 1 - stored.shape[1], 0)
        return np.hstack([stored, np.tile([[FAINT], [0.0]], more)])

    def _stored_sites(self, field: FieldData) -> Sites | None:
        if f"{field.kind}/{field.field}" not in self.state.sites:
            return None
        return Sites(*self.spec.tensor(self._site_table(field)[:, field.positions]))

    def objective(self, unit_x: Array) -> Functionals:
        return self.spec.objective(self.spec.tensor(unit_x))

    def mean(self, unit_x: Array) -> Array:
        """The objective's posterior mean, in the model's units."""
        return self.process.mean(self.objective(unit_x)).cpu().numpy()

    def mean_and_slope(self, unit_x: Array) -> tuple[Array, Array]:
        """That, with its gradients."""
        process = self.process
        with torch.enable_grad():
            x = self.spec.tensor(unit_x).requires_grad_()
            mean = process.mean(self.spec.objective(x))
        slope = (
            torch.autograd.grad(mean, x, torch.ones_like(mean))[0] if mean.requires_grad else 0 * x
        )
        return mean.numpy(force=True), slope.numpy(force=True)

    def in_user_units(self, mean: Array) -> Array:
        """The objective that is this in the model's units."""
        value = self.offset + self.unit * mean
        return self.warp.inverse(value) if self.warp else value

    def measurements(self, kind: str, x: Tensor) -> list[Measurement]:
        """What a kind would read at `n x points x d` settings."""
        model = self.spec.observation_models[kind]
        model = replace(model, rate=self._rate) if self._rate else model
        return model.measurements(x, self.own.likelihoods[kind], self.scaling.divisor)

    def distance(self, unit_x: Array) -> Array:
        """From a local model's centre, after its metric. It is infinite across a discrete step."""
        space = self.spec.definition.space
        moves, continuous = space.moves(np.array(self.state.centre), unit_x), space.continuous
        lengths = np.linalg.norm(moves if self.metric is None else moves @ self.metric, axis=-1)
        return np.where(moves[..., ~continuous].any(-1), np.inf, lengths)

    @cached_property
    def results(self) -> Indices:
        """For each of the model's rows, its result."""
        return np.concatenate([np.zeros(0, dtype=int), *(field.results for field in self.fields)])

    @cached_property
    def validation(self) -> Validation | None:
        return Validation.of(self.model)

    def score(self, results: Sequence[int]) -> Score | None:
        """How it predicts these results from the others, or None if that cannot be told."""
        rows = np.isin(self.results, results).nonzero()[0]
        if not len(rows) or len(rows) == len(self.results) or self.validation is None:
            return None
        log_p, surprise = self.validation.forecast(rows)
        jacobian = np.concatenate(
            [f.stretch - np.log(self.scaling.divisor) * f.has_units for f in self.fields]
        )
        return Score(float((log_p + jacobian[rows]).sum()), float(surprise.mean()), len(rows))
