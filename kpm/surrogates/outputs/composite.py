"""The surrogate of a study with several outputs, and its fit."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from gpytorch.kernels import Kernel
from torch import Tensor

from kpm.acquisition.belief import Belief
from kpm.kernels.gram import Gram
from kpm.models import FunctionalGP
from kpm.models.priors import smooth_kernel
from kpm.space.parameters import Array
from kpm.space.space import Space
from kpm.surrogates import diagnostics
from kpm.surrogates.dataset import Dataset
from kpm.surrogates.fit import Member, Occasion, Sets, State, Surrogate
from kpm.surrogates.gp import GP
from kpm.surrogates.hyperparameters import pack, unpack
from kpm.surrogates.outputs.draws import DRAWS, FEW, Draws, Meter
from kpm.surrogates.outputs.game import Game, ascend
from kpm.surrogates.outputs.outliers import Errors, outvoted
from kpm.surrogates.outputs.process import Frame, Process
from kpm.surrogates.outputs.readings import Readings
from kpm.surrogates.setup import Setup

LENGTH = 0.3
"""The stationary kernel's lengthscale. A trust region's span counts as this much of the cube."""

ROWS, FEWEST, METERED = 300, 8, 32
"""The model holds the results nearest the incumbent: so many rows but at least so many results,
and readings of the objective at so many settings."""

SWEEPS, FIRST_SWEEPS = 4, 16
"""The steps toward the likeliest variances, from the last round's or from the prior's."""

RIVALS, REACHES, SECANT = 12, (0.02, 0.05, 0.12, 0.3), 0.5
"""Contenders are the optima of so many draws within each of these distances of the incumbent. A
draw's slopes are taken over this share of the distance."""


@dataclass(frozen=True, eq=False)
class Composite(Surrogate):
    """A Gaussian process for each output, seen through the study's known objective.

    Each is a quadratic about the incumbent plus a stationary part, with variances by evidence.

    Args:
        kernel: The stationary part on the unit cube, in place of an RBF. Only its variance is
            learned.

    Examples:
        >>> model, feedback = kpm.surrogates.Composite(), kpm.Outputs(["a", "b"])
        >>> kpm.Study({"x": (0, 1)}, feedback, objective="a", model=model).ask().id
        1
    """

    kernel: Kernel | None = None

    def check(self, setup: Setup) -> None:
        if setup.outcomes is None:
            raise ValueError("a Composite model needs kpm.Outputs among the feedback")
        for name, kind in setup.outcomes.task.kinds.items():
            if not kind.outputs and len(kind.fields) > (name in setup.value_fields):
                raise ValueError(
                    f"{name!r} cannot inform the outputs, as only a Value can: leave it out, or "
                    "give model=kpm.surrogates.GP() to model the objective alone"
                )
        if not setup.task.fit:
            raise ValueError("the model of several outputs learns its scales: leave out fit=False")
        if self.kernel is not None:
            setup.check(self._kernel(setup))

    def describe(self) -> str:
        return "a Gaussian process for each output, under the known objective"

    def _kernel(self, setup: Setup) -> Kernel:
        if self not in setup.templates:
            with setup.device:
                kernel = deepcopy(self.kernel) or smooth_kernel(LENGTH, 1.0)
            setup.templates[self] = kernel.to(setup.device, torch.float64).requires_grad_(False)
        return setup.templates[self]

    def restore(self, data: Dataset, state: State) -> CompositeFit:
        return CompositeFit(data, Gram(self._kernel(data.setup)), state, 0)

    def fit(self, data: Dataset, state: State) -> CompositeFit:
        return CompositeFit(data, Gram(self._kernel(data.setup)), state, SWEEPS)


class CompositeFit(Member):
    """The outputs' posterior, under variances that are so many `sweeps` from those in `state`.

    Attributes:
        hopes: The draws' optima among the latest `proposals`, and what each is expected to gain
            over its draw's nearer ones.
    """

    hopes: tuple[Array, Array] | None = None

    def __init__(self, data: Dataset, smooth: Gram, state: State, sweeps: int) -> None:
        setup = data.setup
        assert setup.outcomes is not None
        self.data, self._outcomes, self._smooth = data, setup.outcomes, smooth
        self._state, self._sweeps = state or {"outliers": [], "variances": None}, sweeps
        self._fits: dict[tuple[int, ...], tuple[Readings, Process]] = {}
        left = self._state["outliers"]
        if sweeps:
            left = outvoted(data, left, lambda left: self._without(left)[1].errors)
            left = self._misread(left)
        self.outliers, (self._read, self.process) = left, self._without(left)
        self._origin = self.process.frame.origin.cpu().numpy()
        self.untested = not self.process.count
        self.unit = data.only(~data.mask(left)).spread or 1.0
        variances = pack(self.process.variances.cpu().numpy()) if self.process.count > 2 else None
        self.state = {"outliers": left, "variances": variances}
        self.effort = len(self.process.rows) * len(setup.outcomes.names)

    def _without(self, left: list[int]) -> tuple[Readings, Process]:
        """The readings nearest the incumbent, and their model when these results are left out."""
        data, setup, trust, read = self.data, self.data.setup, self.data.trust, self.data.readings
        assert read is not None
        if (key := tuple(left)) not in self._fits:
            origin = trust.centre if trust else _incumbent(data, left)
            read = read.only(data.held[read.results]) if trust else read
            count = max(ROWS // read.numbers.shape[2], FEWEST)
            read = read.only(_nearest(setup.space, origin, read.x, count))
            frame = Frame(setup.space, setup.tensor(origin), trust.span / LENGTH if trust else 1.0)
            process = Process(read, self._outcomes, frame, self._smooth, left)
            variances, sweeps = process.prior, FIRST_SWEEPS
            stored = left == self._state["outliers"] and self._state["variances"]
            if stored and (last := unpack(stored, len(variances))).shape == variances.shape:
                variances, sweeps = setup.tensor(last), self._sweeps
            process.learn(variances, sweeps, bool(data.exact or data.exact_here))
            self._fits[key] = read, process
        return self._fits[key]

    @cached_property
    def _metered(self) -> tuple[np.ndarray, Array]:
        """The results that read the objective itself, and their noise, or NaN if it is not told."""
        data, kinds = self.data, self._outcomes.task.kinds
        read = np.flatnonzero(np.isfinite(data.values) & data.held).tolist()
        own = [i for i in read if not kinds[data.results[i].feedback].outputs]
        told = [kinds[data.results[i].feedback].noise_of(data.results[i].noise)[0] for i in own]
        return np.array(own, int), np.array([np.nan if t is None else t.item() for t in told])

    def _misread(self, left: list[int]) -> list[int]:
        """These outliers and the meter's, whose readings are judged as if they were Gaussian."""
        data, (own, stds) = self.data, self._metered
        if not diagnostics.most_outliers(len(own)) or not (process := self._without(left)[1]).count:
            return left
        origin = process.frame.origin.cpu().numpy()
        near = _nearest(data.setup.space, origin, data.points[own], 2 * METERED)
        own, stds, x = own[near], stds[near], data.setup.tensor(data.points[own[near]])
        outputs = Draws(process, self._outcomes, None)(x)
        draws = _defined(self._outcomes.objective(outputs)).cpu().numpy()
        mean, covariance = draws.mean(1), np.cov(draws)

        def errors(left: list[int]) -> Errors:
            least = (data.values[own[~np.isin(own, left)]].std() or 1.0) / 10
            noise = np.diag(np.fmax(stds, least) ** 2 + 1e-9 * covariance.diagonal())
            return Errors.of(own, data.values[own], mean, covariance + noise, left)

        return outvoted(data, left, errors)

    @cached_property
    def _meter(self) -> tuple[Meter | None, float]:
        """The readings of the objective itself, and the noise of the next."""
        data, held = self.data, ~np.isin(self._metered[0], self.outliers)
        own, told = self._metered[0][held], self._metered[1][held]
        if not len(own) or self.untested:
            return None, self.unit / 30
        x, at, counts = np.unique(data.points[own], axis=0, return_inverse=True, return_counts=True)
        means = np.bincount(at, values := data.values[own]) / counts
        squares, repeats = np.square(values - means[at]).sum(), len(own) - len(x)
        learned = float(np.sqrt((squares + (self.unit / 10) ** 2) / (repeats + 1)))
        stds = np.nan_to_num(told, nan=learned)
        near = _nearest(data.setup.space, self._origin, x, METERED)
        variances = np.bincount(at, stds**2) / counts**2
        parts = (data.setup.tensor(each[near]) for each in (x, means, variances))
        return Meter(*parts), float(stds[-1])

    @cached_property
    def draws(self) -> Draws:
        return Draws(self.process, self._outcomes, self._meter[0])

    def noise(self, name: str) -> Tensor:
        """Of a kind's next reading: one for each output, which is infinite for those that it does
        not read, or else that of the objective in the model's units."""
        kind, names = self._outcomes.task.kinds[name], self._outcomes.names
        if not kind.outputs:
            std = self._meter[1] if kind.noise[0] is None else kind.noise[0].item()
            return self.process.scale.new_tensor(np.inf if self.untested else std / self.unit)
        at, learned = [names.index(each) for each in kind.outputs], self.process.value_noise
        noise = torch.full_like(learned, np.inf)
        noise[at] = learned[at] if kind.noise[0] is None else learned.new_tensor(kind.noise[0])
        return noise

    # In the model's units.

    def reward(self, y: Tensor) -> tuple[Tensor, Tensor]:
        """Of `... x m` outputs, with its gradient."""
        values, slopes = self._outcomes.with_slopes(y)
        factor = self.data.setup.sign / self.unit
        return _defined(factor * values), factor * slopes

    def _rewards(self, x: Tensor, draws: int = DRAWS) -> Tensor:
        """`... x n x draws`, joint among the n of `... x n x d` points."""
        values = self._outcomes.objective(self.draws(x, draws))
        return _defined(self.data.setup.sign / self.unit * values)

    def mean(self, x: Array) -> Array:
        return self._rewards(self.data.setup.tensor(x[:, None]), FEW).mean((1, 2)).cpu().numpy()

    def mean_and_slope(self, x: Array) -> tuple[Array, Array]:
        _ = self.draws
        with torch.enable_grad():
            at = self.data.setup.tensor(x).requires_grad_()
            mean = self._rewards(at[:, None], FEW).mean((1, 2))
            slope = torch.autograd.grad(mean.sum(), at)[0] if mean.requires_grad else 0 * at
        return mean.numpy(force=True), slope.nan_to_num(0, 0, 0).numpy(force=True)

    def leads(self, x: Array) -> tuple[Array, Array]:
        pairs = self.data.setup.tensor(np.stack([x[:1].repeat(len(x), 0), x], 1))
        leads = self._rewards(pairs, FEW).diff(dim=1)[:, 0]
        return leads.mean(1).cpu().numpy(), leads.std(1).cpu().numpy()

    def _optima(self, centre: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """For each of the `REACHES` and each of some draws, its optimum that near, and its gain.

        A draw is linearised by secants of about that length, each to a random side.
        """
        space, tensor, reaches = self.data.setup.space, self.data.setup.tensor, np.array(REACHES)
        if not len(axes := np.eye(space.width)[space.continuous]):
            return centre[None, None], np.zeros((1, 1))
        steps = SECANT * reaches[:, None] * rng.choice([-1, 1], (len(reaches), len(axes)))
        x = centre + (steps[..., None] * axes).reshape(-1, space.width)
        y = self.draws(tensor(np.vstack([centre, x])), RIVALS)
        slopes = (y[1:] - y[0]).unflatten(0, steps.shape) / tensor(steps)[..., None, None]
        rooms = (axes @ np.where(space.periodic, 1, room) for room in (centre, 1 - centre))
        low, high = (np.minimum(room.clip(0), reaches.repeat(RIVALS)[:, None]) for room in rooms)
        here, slopes = y[0].repeat(len(reaches), 1), slopes.transpose(1, 2).flatten(0, 1)
        z, best = ascend(self.reward, here, slopes, tensor(-low), tensor(high), rng)
        gains = (best - self.reward(here)[0]).view(-1, RIVALS).cpu().numpy()
        return (centre + z.cpu().numpy() @ axes).reshape(*gains.shape, -1), gains

    def proposals(self, climb: Callable[[], Array], rng: np.random.Generator) -> Array:
        """The top of the expected objective, and the optima of draws at several distances."""
        optima, gains = self._optima(top := climb(), rng)
        more = np.diff(np.maximum.accumulate(gains), axis=0, prepend=0) / gains.shape[1]
        self.hopes = optima.reshape(-1, len(top)), more.ravel()
        return np.vstack([top, self.hopes[0]])

    def belief(self, contenders: Array, sets: Sets) -> Belief:
        return Game(self, contenders, sets)

    def draw(self, rng: np.random.Generator, occasion: Occasion) -> CompositeFit:
        """A pending query counts as if it had read what is expected."""
        view, read = copy(self), self._read
        view.hopes, view.draws = None, self.draws  # an answer may have left its hopes
        for name, x in occasion.pending.items():
            if self._outcomes.task.kinds[name].outputs:
                numbers, noise = np.full((2, len(x), *read.numbers.shape[1:]), np.nan)
                noise[..., 0] = self.noise(name).cpu().numpy()
                mean = self.process.project(self.data.setup.tensor(x[:, 0])).mean.T.cpu().numpy()
                numbers[..., 0] = np.where(np.isfinite(noise[..., 0]), mean, np.nan)
                more = np.full(len(x), -1), x[:, 0], numbers, noise
                read = Readings(*map(np.concatenate, zip(read, more, strict=True)))
        if read is not self._read:
            frame, left = self.process.frame, [*self.outliers]
            view.process = Process(read, self._outcomes, frame, self._smooth, left)
            view.process.follow(self.process)
            view.draws = Draws(view.process, self._outcomes, self._meter[0])
        return view

    @property
    def ready(self) -> bool:
        """A trust region may shrink before it has tried some knob, so it first tries them all."""
        knobs = int(self.data.setup.space.continuous.sum())
        blind = self.data.trust and not (self._outcomes.axes or self._outcomes.prior)
        return self.data.told > (knobs if blind else 0)

    # In the user's units.

    def expected(self, x: Array) -> Array:
        return self.posterior(x[:, None])[0][:, 0]

    def posterior(self, x: Array) -> tuple[Array, Array]:
        points, factor = self.data.setup.tensor(x), self.data.setup.sign * self.unit
        values = self._rewards(points)
        away = self.inflation * self.unit * (values - values.mean(2, keepdim=True))
        mean = factor * self._rewards(points[..., None, :]).mean((2, 3))
        return mean.cpu().numpy(), (away @ away.mT / DRAWS).cpu().numpy()

    def sample(self, x: Array, count: int, rng: np.random.Generator) -> Array:
        values = self._rewards(self.data.setup.tensor(x)).T.cpu().numpy()
        values = values.mean(0) + self.inflation * (values - values.mean(0))
        return self.data.setup.sign * self.unit * np.resize(values, (count, len(x)))

    def output(self, name: str, x: Array) -> tuple[Array, Array]:
        if name not in self._outcomes.names:
            return super().output(name, x)
        at = self._outcomes.names.index(name)
        if not self.process.seen[at].any():
            raise ValueError(f"the output {name!r} has not been read yet")
        values = self.draws(self.data.setup.tensor(x[:, None]))[:, 0, :, at].cpu().numpy()
        return values.mean(1), self.inflation * values.std(1)

    @cached_property
    def inflation(self) -> float:  # type: ignore[override]
        latest = np.arange(self.process.count)[-diagnostics.LATEST :]
        misfits = self.process.errors.misfit[:, latest][self.process.seen.cpu().numpy()[:, latest]]
        return diagnostics.inflation(misfits.sum(), len(misfits))

    def notes(self, point: Array) -> Iterator[str]:
        read = self.process.seen.any(1).tolist()
        if unread := [n for n, seen in zip(self._outcomes.names, read, strict=True) if not seen]:
            yield f"Nothing has been read of {', '.join(map(repr, unread))}."
        yield from super().notes(point)

    def surprise(self, kind: str, x: Array, readings: list[Array]) -> str:
        names = self._outcomes.task.kinds[kind].outputs
        held = self._read.numbers[~np.isin(self._read.results, self.outliers)]
        for name, told in zip(names, readings[0] if names else (), strict=True):
            past = held[:, self._outcomes.names.index(name), 0]
            if len(past := past[np.isfinite(past)]) > 2:
                (mean,), (std,) = self.output(name, x)
                if abs(told - mean) > diagnostics.FAR_OFF * max(std, past.std()):
                    return f"{name} is {told:.6g}, where about {mean:.3g} was expected."
        return ""

    @property
    def model(self) -> FunctionalGP:
        return GP().fit(replace(self.data, trust=None), None).model

    def describe(self) -> str:
        held = f"the {len(self._read.x)} readings of the outputs that are nearest the incumbent"
        names, factors = self._outcomes.names, self.process.factors
        each = ", ".join(f"{factor:.2f} for {names[i]}" for i, factor in factors.items())
        prior = f", about the prior times {each}" * bool(each)
        return f"a quadratic and a stationary part for each output, fitted to {held}{prior}"


def _defined(rewards: Tensor) -> Tensor:
    """Where the objective is not defined, as for the root of a negative draw, it is the worst."""
    if (finite := rewards.isfinite()).all():
        return rewards
    return rewards.where(finite, rewards[finite].min().detach() if finite.any() else 0.0)


def _nearest(space: Space, origin: Array, x: Array, count: int) -> np.ndarray:
    """So many of `n x d` points, in their order. Of equally near ones, the latest are kept."""
    apart = np.linalg.norm(space.moves(origin, x), axis=1)
    return np.sort(np.lexsort((-np.arange(len(x)), apart))[:count])


def _incumbent(data: Dataset, left: list[int]) -> Array:
    """The setting with the best reading that is within the limits and not `left` out, in the
    latest context."""
    space = data.setup.space
    if not data.told:
        return np.full(space.width, 0.5)
    values = np.nan_to_num(data.setup.sign * data.values, nan=-np.inf)
    best = np.lexsort((np.arange(data.told), values, ~data.exceeded, ~data.mask(left)))[-1]
    return np.where(space.decided, data.points[data.owners == best][0], data.points[-1])
