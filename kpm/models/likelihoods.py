"""Likelihoods: how a reading depends on its functional.

Each presents a reading to the posterior as a Gaussian *site* exp(c − precision (f − mean)²/2).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import gpytorch
import numpy as np
import torch
from torch import Tensor

from kpm.functionals import Functionals, layout
from kpm.models.pairs import Noise, Pairs
from kpm.models.priors import LogScalePrior
from kpm.models.voters import NOBODY, Ballots, Votes

NOISE_FLOOR = 1e-8
"""The least noise variance, which keeps noise-free and repeated readings solvable."""


FAINT = 1e-12
"""The precision of a site that says nothing yet. At 0 its mean would be undefined."""

MARGIN = 1e-9
"""The least that 1 − variance × precision is taken to be, where rounding would make it negative."""

NOISE = 0.1**2, 3.0
"""The prior's median and spread for a variance: a tenth of the readings' size, or far from it."""

REACH = 10
"""The site of an outlier lies at most this many standard deviations from its cavity."""

HERMITE = np.polynomial.hermite_e.hermegauss(96)
"""Nodes and weights for a standard normal. GPyTorch rounds its own to single precision."""

PASSES = 6
"""The most passes of the quadrature. Each narrows the nodes by up to a factor of 8."""

OFFSETS = 1e-5 * np.sinh(np.linspace(-19, 19, 191))
"""Errors of a real reading, spaced geometrically from about 1e-5 to 1e3 on either side."""

NEVER = -1e30
"""Stands for a log density that has underflowed, far out in a tail."""

STEP = 1e-6
"""The step of the central difference that gives the slope of a log density."""


class Sites(NamedTuple):
    precision: Tensor
    mean: Tensor

    def weakened(self, share: Tensor, variance: Tensor) -> Sites:
        """Sites that do only this share of what these do to cavities of this variance."""
        precision = share * self.precision / (1 + (1 - share) * self.precision * variance)
        return Sites(precision.clamp_min(FAINT), self.mean)


@dataclass
class Readings:
    """m functionals with what was read from them.

    Args:
        functionals: m rows.
        values: `m` numbers; for `Probit`, 1 (the first won), −1 (the second) or 0 (a tie).
            If it has a `sharpness`, a number between 0 and 1 is the probability that the first won.
        likelihood: How they were read. Readings that share one share its learned noise.
        count: How many repeats each row stands for. `values` then holds their mean.
        scatter: The repeats' sum of squared deviations from that mean.
        sites: Where expectation propagation starts, for the first rows.
        ballots: Who gave each row, if voters differ.

    Raises:
        ValueError: If the shapes disagree, or a value cannot occur under the likelihood.

    Examples:
        >>> from kpm.functionals import gradient
        >>> from kpm.models import Gaussian, Readings
        >>> x = torch.zeros(1, 2, dtype=torch.float64)
        >>> len(Readings(gradient(x), torch.tensor([1.0, -2.0]), Gaussian()).functionals)
        2
    """

    functionals: Functionals
    values: Tensor
    likelihood: Likelihood
    count: Tensor | None = None
    scatter: Tensor | None = None
    sites: Sites | None = field(default=None, repr=False, kw_only=True)
    ballots: Ballots | None = field(default=None, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.values.shape[-1:] != (len(self.functionals),):
            raise ValueError(
                f"{len(self.functionals)} functionals need as many values, "
                f"not a tensor of shape {tuple(self.values.shape)}"
            )
        if not all(term.points.isfinite().all() for term in layout.terms(self.functionals)):
            raise ValueError("points must be finite: leave out the rows whose place is unknown")
        self.values = self.values.double()
        self.likelihood._check(self.values)

    @property
    def _repeats(self) -> Tensor:
        return self.values.new_ones(self.values.shape[-1]) if self.count is None else self.count

    @property
    def _batched(self) -> bool:
        return self.values.ndim > 1 or bool(self.functionals.batch_shape)

    def _to(self, device: torch.device) -> Readings:
        """A copy on this device. The likelihood is a module, and moves by itself."""
        moved = copy(self)
        for name in ("values", "count", "scatter", "sites", "ballots"):
            setattr(moved, name, _on(device, getattr(self, name)))
        vars(moved).pop("_pairs", None)
        moved.functionals = layout.moved(self.functionals, device)
        return moved

    def _starting_from(self, sites: Sites | None) -> Readings:
        """A copy for which expectation propagation starts from these sites."""
        started = copy(self)
        started.sites = sites
        return started

    def _select(self, rows: Tensor) -> Readings:
        """The rows at these ascending positions."""
        count, scatter = (None if t is None else t[rows] for t in (self.count, self.scatter))
        likelihood = self.likelihood._rearranged(lambda each: each[rows])
        functionals = layout.select(self.functionals, rows)
        ballots = self.ballots and self.ballots.select(rows)
        return Readings(functionals, self.values[rows], likelihood, count, scatter, ballots=ballots)

    @cached_property
    def _pairs(self) -> Pairs | None:
        """Which rows share an effect, if the likelihood has one."""
        if not self.likelihood._lasts or self._batched or not len(self.values):
            return None
        voters = self.ballots.voters if self.ballots else NOBODY
        return Pairs(self.functionals, voters, self._repeats)

    @property
    def _shared(self) -> tuple[Pairs, Noise] | None:
        """The pairs and their noise, if any pair has several votes."""
        pairs = self._pairs
        return (
            (pairs, self.likelihood._split_noise(pairs.points))
            if pairs and pairs.repeated
            else None
        )

    def _merged(self, sites: Sites) -> Sites:
        """One site for each row, whose product is that of all the readings' sites."""
        if (shared := self._shared) is None:
            return sites if self.count is None else Sites(sites.precision * self.count, sites.mean)
        pairs, noise = shared
        pooled = pairs.pooled(precision := noise.on_z(sites.precision), sites.mean)
        return Sites(self._repeats * precision * pooled.shrink(noise), pooled.mean)

    def _cavity(self, mean: Tensor, variance: Tensor, sites: Sites) -> tuple[Tensor, Tensor]:
        """The belief under which the likelihood predicts one reading from all the others.

        What other votes have shown of a pair's effect is taken off its variance, which may leave
        that negative. The likelihood's own noise makes up for it.
        """
        if (shared := self._shared) is None:
            return self.likelihood._cavity(mean, variance, sites)
        pairs, noise = shared
        on_z = Sites(noise.on_z(sites.precision), sites.mean)
        belief = pairs.pooled(*on_z).marginals(noise, mean, variance.clamp_min(0))
        mean, variance = self.likelihood._cavity(*belief, on_z)
        return mean, variance - noise.lasting

    def _normaliser(self, sites: Sites, mean: Tensor, variance: Tensor) -> Tensor:
        """What the `_merged` sites lack of the log evidence, given the cavities."""
        if (shared := self._shared) is None:
            each = self.likelihood._normalisers(self.values, sites, mean, variance)
            return (self._repeats * each).sum(-1)
        pairs, noise = shared
        pooled = pairs.pooled(precision := noise.on_z(sites.precision), sites.mean)
        variance = variance + noise.lasting.detach()
        width = 1 + precision * variance
        misfit = (mean - sites.mean).square() / width - (pooled.mean - sites.mean).square()
        misfit = misfit + pooled.shrink(noise).log() / pooled.precision
        log_p = self.likelihood._log_p(self.values, mean, variance - noise.lasting)
        return (self._repeats * (log_p + (width.log() + precision * misfit) / 2)).sum()

    def _next_precision(
        self, rows: Functionals, voter: int | None, mean: Tensor, variance: Tensor
    ) -> Tensor:
        """`Likelihood.precision` for a voter's readings of `rows`, which come after these."""
        if not (self._pairs and self.sites):
            return self.likelihood._precision_after(self, mean, variance)
        noise = self.likelihood._split_noise(self._pairs.points)
        on_z = noise.on_z(self.sites.precision), self.sites.mean
        pooled = self._pairs.pooled_at(*on_z, rows, voter)
        mean, variance = pooled.marginals(noise, mean, variance)
        alone = self.likelihood._precision_after(self, mean, variance - noise.lasting)
        added = (shrink := pooled.shrink(noise)) * noise.on_z(alone)
        return shrink * added / (1 + added * noise.lasting)

    def _votes(self, mean: Tensor, variance: Tensor) -> Votes:
        """Its ballots, as probable as these cavities make them."""
        assert self.ballots is not None
        width, log_p = self.likelihood._width, self.likelihood._log_p(self.values, mean, variance)
        return Votes(self.ballots, width * log_p, self._repeats / width)


class Likelihood(gpytorch.Module):
    """How a reading depends on the value f of its functional.

    A subclass gives `log_density`. Expectation propagation takes its moments from that by
    Gauss-Hermite quadrature, and the parameters that it registers are fitted with the kernel's.

    Attributes:
        outcomes: The values that a reading can take. None stands for any real number, in the
            units of f.

    Examples:
        >>> class Logistic(kpm.models.Likelihood):
        ...     outcomes = (1, -1)
        ...
        ...     def log_density(self, values, f):
        ...         return torch.nn.functional.logsigmoid(values * f)
        >>> zero = torch.zeros(1, dtype=torch.float64)
        >>> round(Logistic().precision(zero, zero).item(), 3)
        0.25
    """

    outcomes: Sequence[float] | None = None
    _conjugate = False  # whether `_first_sites` are exact, whatever is believed
    _lasts = False  # whether repeats of a reading share a part of their noise
    _width = 1  # how many consecutive rows make one answer, and so must stay together

    def log_density(self, values: Tensor, f: Tensor) -> Tensor:
        """log p(values | f), entry by entry. The shapes broadcast."""
        raise NotImplementedError(f"{type(self).__name__} does not define log_density(values, f)")

    def precision(self, mean: Tensor, variance: Tensor) -> Tensor:
        """The precision of a Gaussian reading that is as informative as one of these.

        The functional is believed to be N(`mean`, `variance`), and all three are `... x m`. For
        real readings it is their Fisher information about f, at the mean. For `outcomes` it is
        1/(1/J − variance), where J is their Fisher information about the mean.
        """
        if self.outcomes is None:
            values, mass = self._real_line(mean)
            above, below = (self.log_density(values, mean[..., None] + h) for h in (STEP, -STEP))
            score = ((above - below) / (2 * STEP)).nan_to_num(0, 0, 0)
            return (mass * score.square()).sum(-1) / mass.sum(-1)
        outcomes = mean.new_tensor(self.outcomes)
        log_p, slope, _ = self._tilt(outcomes, mean[..., None], variance[..., None])
        fisher = (log_p.exp() * slope.square()).sum(-1).clamp_min(1e-200)
        return fisher / (1 - fisher * variance).clamp_min(MARGIN)

    @property
    def noise_std(self) -> float | None:
        """The standard deviation of equivalent Gaussian noise, or None if there are `outcomes`."""
        if self.outcomes is not None:
            return None
        return self.precision(self._zero(), self._zero()).rsqrt().item()

    def _precision_after(self, readings: Readings, mean: Tensor, variance: Tensor) -> Tensor:
        """`precision`, for one more reading of the form that these have."""
        return self.precision(mean, variance)

    def _split_noise(self, points: int) -> Noise:
        """The parts of its noise among so many points, if it `_lasts`."""
        raise NotImplementedError

    def _idle(self, readings: Readings) -> list[Tensor]:
        """Its parameters on which these readings have no bearing."""
        return []

    def _zero(self) -> Tensor:
        return next(self.parameters(), torch.zeros(())).new_zeros((), dtype=torch.float64)

    def _real_line(self, f: Tensor) -> tuple[Tensor, Tensor]:
        """`... x k` readings around f that resolve noise of any size, and their probabilities."""
        offsets = f.new_tensor(OFFSETS)
        values = f[..., None] + offsets
        return values, self.log_density(values, f[..., None]).exp() * torch.gradient(offsets)[0]

    def _tilt(self, values: Tensor, mean: Tensor, variance: Tensor) -> tuple[Tensor, ...]:
        """log p(values) for f ~ N(mean, variance), and its slope and minus its curvature in mean.

        The quadrature is adaptive: each pass moves the nodes to the last one's tilted moments, so
        it resolves a likelihood that is far narrower than the belief.
        """
        nodes, weights = (mean.new_tensor(each) for each in HERMITE)
        log_weights = (weights / weights.sum()).log() + nodes.square() / 2
        values, mean = values[..., None], mean[..., None]
        std = variance.clamp_min(NOISE_FLOOR).sqrt()[..., None]
        centre, spread = torch.zeros_like(std), torch.ones_like(std)  # in units of the belief
        for _ in range(PASSES):
            f = (mean + std * (centre + spread * nodes)).detach()
            z = (f - mean) / std
            each = log_weights + (spread * std.detach() / std).log() - z.square() / 2
            each = each + self.log_density(values, f).nan_to_num(NEVER, neginf=NEVER)
            share = each.softmax(-1)
            centre = (share * z).sum(-1, keepdim=True)
            square = (share * (z - centre).square()).sum(-1, keepdim=True)
            if ((ratio := square.detach().sqrt() / spread) > 1 / 2).all():
                break
            spread = spread * ratio.clamp_min(1 / 8)
        slope, curvature = (centre / std)[..., 0], ((1 - square) / std.square())[..., 0]
        return each.logsumexp(-1), slope, within_reach(slope, curvature, (variance + 1).sqrt())

    def _first_sites(self, readings: Readings) -> tuple[Sites, Tensor | float]:
        """The sites of single readings before any iteration, and the part of Σ c that is known."""
        values = readings.values
        precision, mean = torch.full_like(values, FAINT), torch.zeros_like(values)
        if readings.sites is not None:
            known = readings.sites.mean.shape[-1]
            precision[..., :known], mean[..., :known] = readings.sites
        return Sites(precision, mean), 0.0

    def _log_p(self, values: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        """Each row's share of the log probability of its answer."""
        return self._tilt(values, mean, variance)[0]

    def _cavity(self, mean: Tensor, variance: Tensor, sites: Sites) -> tuple[Tensor, Tensor]:
        """The marginals with one answer's sites taken out."""
        variance = variance.clamp_min(0)
        wider = variance / (1 - variance * sites.precision).clamp_min(MARGIN)
        return mean + wider * sites.precision * (mean - sites.mean), wider

    def _matched_sites(self, values: Tensor, mean: Tensor, variance: Tensor) -> Sites:
        """The sites that give these cavities the moments that the true likelihood would."""
        _, slope, curvature = self._tilt(values, mean, variance)
        curvature = curvature.clamp_min(FAINT)
        precision = curvature / (1 - variance * curvature).clamp_min(MARGIN)
        return Sites(precision, mean + slope / curvature)

    def _normalisers(self, values: Tensor, sites: Sites, mean: Tensor, variance: Tensor) -> Tensor:
        """Each c, such that under its cavity the site integrates to what the likelihood does."""
        width = 1 + sites.precision * variance
        misfit = sites.precision * (mean - sites.mean).square() / width
        return self._log_p(values, mean, variance) + (width.log() + misfit) / 2

    def _for_new_value(self) -> Gaussian | None:
        """The noise of one more such reading, if readings are numbers in the units of f."""
        return None if (std := self.noise_std) is None else Gaussian(self._zero() + std**2)

    def _check(self, values: Tensor) -> None:
        """Refuse readings that cannot occur."""
        if not values.isfinite().all():
            raise ValueError("values must be finite: leave out the rows that were not read")
        name = type(self).__name__
        if self.outcomes is not None:
            if not torch.isin(values, values.new_tensor(self.outcomes)).all():
                raise ValueError(f"{name} reads only its outcomes, {list(self.outcomes)}")
        elif not self._conjugate and not self._real_line(self._zero())[1].sum() < 100:
            raise ValueError(f"{name} has no density over the real numbers: list its `outcomes`")

    def _rearranged(self, arrange: Callable[[Tensor], Tensor]) -> Likelihood:
        """This likelihood once its rows have been selected or moved by `arrange`."""
        return self

    def _positive(self, name: str, fixed: Tensor | float | None, prior: LogScalePrior) -> None:
        """Hold the logarithm of a hyperparameter, which is learned unless it is `fixed`."""
        given = prior.median if fixed is None else fixed
        start = (
            given.double()
            if isinstance(given, Tensor)
            else torch.tensor(given, dtype=torch.float64)
        )
        if not (start >= 0).all():
            raise ValueError(f"{name} must not be negative, not {fixed}")
        if fixed is not None:
            # What was told is data, so loading a state_dict must not replace it.
            self.register_buffer(f"raw_{name}", start.detach().log(), persistent=False)
            return
        self.register_parameter(f"raw_{name}", torch.nn.Parameter(start.log()))
        access = _Access(f"raw_{name}")
        self.register_prior(f"{name}_prior", prior, access.get, access.set)


class _Access(NamedTuple):
    raw: str

    def get(self, module: gpytorch.Module) -> Tensor:
        return getattr(module, self.raw).exp()

    def set(self, module: gpytorch.Module, value: Tensor) -> None:
        module.initialize(**{self.raw: value.log()})


class Gaussian(Likelihood):
    """Additive noise of a known `variance`, one number or one for each row; learned if None.

    Raises:
        ValueError: If it is negative.

    Examples:
        >>> round(kpm.models.Gaussian(0.2**2).variance.item(), 2)
        0.04
    """

    _conjugate = True

    def __init__(self, variance: Tensor | float | None = None) -> None:
        super().__init__()
        self._positive("variance", variance, LogScalePrior(*NOISE))

    @property
    def variance(self) -> Tensor:
        return self.raw_variance.exp().clamp_min(NOISE_FLOOR)

    def silence(self) -> None:
        """Fix a variance that would be learned at its floor, for readings known to be exact."""
        if self.raw_variance.requires_grad:
            self.raw_variance.requires_grad_(False).fill_(math.log(NOISE_FLOOR))

    @property
    def noise_std(self) -> float:
        return self.variance.mean().sqrt().item()

    def precision(self, mean: Tensor, variance: Tensor) -> Tensor:
        return 1 / self.variance * torch.ones_like(variance)

    def _check(self, values: Tensor) -> None:
        super()._check(values)
        shape = self.raw_variance.shape
        if len(shape) > values.ndim or shape[-1:] not in [(), (1,), values.shape[-1:]]:
            raise ValueError(
                f"the variance must be one number or shaped like the values, "
                f"{tuple(values.shape)}, not {tuple(shape)}"
            )

    def _for_new_value(self) -> Gaussian:
        return Gaussian(self.variance.mean()) if self.raw_variance.numel() > 1 else self

    def _rearranged(self, arrange: Callable[[Tensor], Tensor]) -> Likelihood:
        return Gaussian(arrange(self.variance)) if self.raw_variance.numel() > 1 else self

    def _first_sites(self, readings: Readings) -> tuple[Sites, Tensor]:
        variance = self.variance
        normaliser = readings._repeats * (2 * math.pi * variance).log()
        if readings.scatter is not None:
            normaliser = normaliser + readings.scatter / variance
        precision = torch.ones_like(readings._repeats) / variance
        return Sites(precision, readings.values), -normaliser.sum(-1) / 2


def within_reach(slope: Tensor, curvature: Tensor, std: Tensor) -> Tensor:
    """An outlier widens the posterior, which no site can do: it only shifts it, and not far."""
    return curvature.maximum(slope.abs() / (REACH * std))


def _on(device: torch.device, held: Any) -> Any:
    """A tensor, or a named tuple of them."""
    if isinstance(held, tuple):
        return type(held)(*(_on(device, each) for each in held))
    return held.to(device) if isinstance(held, Tensor) else held
