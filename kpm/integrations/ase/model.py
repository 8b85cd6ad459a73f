"""The surrogate of a study whose parameters are the coordinates of a structure."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy import linalg
from scipy.spatial.distance import cdist

from kpm.acquisition.belief import Belief, Contenders
from kpm.functionals import gradient, value
from kpm.integrations.ase.descent import descend
from kpm.integrations.ase.internals import Internals
from kpm.integrations.ase.kernel import Kernel
from kpm.integrations.ase.layout import Layout
from kpm.integrations.ase.potential import Potential
from kpm.integrations.ase.surface import Surface
from kpm.study.internal import Array
from kpm.surrogates import Dataset, Member, Surrogate

BOX = 200.0
"""The width of each parameter's range, which is so many Å that it bounds nothing."""

ROWS, SITES = 1500, (10, 24)
"""The model holds about so many components of forces, but from so few to so many geometries."""

MOST_ROWS, FEWEST = 4000, 3
"""Large structures have fewer geometries, down to the second number, so as not to exceed this."""

TIE = 1e-5
"""The latest geometry is the incumbent unless another is lower by this many eV."""

WIDEST, TRUSTED = 2.0, 10.0
"""The trust region grows to this many times the families' reach. A cheap model of full weight
widens it by the second factor."""


class Structure(Surrogate):
    """A Gaussian process on the internal coordinates of a structure, told its gradients.

    Args:
        noise: The standard deviation of a force component.
        first: The position of the present run's first result. Those before it are learned from,
            but the search does not return to them.
    """

    def __init__(self, layout: Layout, noise: float, first: int) -> None:
        self.layout, self.noise, self.first = layout, noise, first
        self._seen: list[bytes] = []
        self._parts: tuple[Kernel, Potential] | None = None

    def describe(self) -> str:
        return "a Gaussian process on internal coordinates"

    def fit(self, data: Dataset, state: Any) -> Landscape:
        u, slopes = BOX * (data.points - 0.5), np.array([each.result for each in data.results])
        kernel, potential = self._listed(u, slopes)
        count = int(np.clip(ROWS // (d := u.shape[1]), *SITES))
        count = max(min(count, MOST_ROWS // d), FEWEST)
        rows = np.arange(len(u))[-(60 if self.noise else 2 * count) :]
        if self.noise:
            at, told, shares = _merged(u[rows], slopes[rows], max(2 * count // 3, FEWEST))
        else:
            distances = np.linalg.norm(u[rows] - u[-1], axis=1)
            rows = np.sort(rows[np.lexsort((-rows, distances))[:count]])
            at, told, shares = u[rows], slopes[rows], np.zeros(len(rows))

        def cheap(u: Array) -> tuple[float, Array]:
            assert data.prior is not None
            x, reads = data.setup.tensor(_unit(u)[None]), data.prior.reads
            return -float(reads(value(x))), -reads(gradient(x)).numpy() / BOX

        sites, noise = [kernel.site(each) for each in at], self.noise**2 * shares
        works = data.prior is not None and _bends([cheap(each)[1] for each in at[-2:]])
        surface = Surface(kernel, potential, sites, told, noise, cheap if works else None)
        rows = rows[rows >= self.first][-count:]
        return Landscape(data, surface, rows, None if self.noise else slopes)

    def _listed(self, u: Array, slopes: Array) -> tuple[Kernel, Potential]:
        """Listed at the first result, and again at each for which that list no longer holds."""
        keys = [each.tobytes() for each in u[self.first :]]
        if keys[: len(self._seen)] != self._seen:
            self._seen, self._parts = [], None
        internals = self._parts[0].internals if self._parts else None
        for row in range(self.first + len(self._seen), len(u)):
            if internals is None or not internals.holds(u[row]):
                internals = Internals(self.layout, u[row], slopes[row], self.noise)
        assert internals is not None
        if self._parts is None or self._parts[0].internals is not internals:
            self._parts = Kernel(internals), Potential(internals)
        self._seen = keys
        return self._parts


class Landscape(Member):
    """The fit of a `Structure`. Its own unit is -1 eV.

    Args:
        rows: The results from which the search may go on.
        slopes: The gradients of all results, if they are exact.

    Attributes:
        incumbent: The lowest of those results.
        radius: That of the trust region about it, in units of the families' reach.
        minimum: The coordinates of the mean's minimum within it.
    """

    def __init__(
        self, data: Dataset, surface: Surface, rows: np.ndarray, slopes: Array | None
    ) -> None:
        self.data, self.surface, self._internals = data, surface, surface.kernel.internals
        sites = [surface.kernel.site(BOX * (x - 0.5)) for x in data.points[rows]]
        energies = np.array([surface.energy(each.u, each.z) for each in sites])
        best = -1 if energies[-1] <= energies.min() + TIE else int(energies.argmin())
        self.incumbent, self._centre = int(rows[best]), sites[best]
        self._slope = None if slopes is None else slopes[self.incumbent]
        self.radius = 1 + (TRUSTED - 1) * float(np.clip(surface.weight, 0, 1)) ** 4
        if best != -1:
            self.radius = self._internals.distance(self._centre.z, sites[-1].z) / 2
        elif len(sites) > 1:
            last = self._internals.distance(sites[int(energies[:-1].argmin())].z, sites[-1].z)
            self.radius *= float(np.clip(2 * last, 1, WIDEST))
        self.minimum = descend(surface, self._centre.u, self._slope, self.radius)

    def proposals(self, climb: Callable[[], Array], rng: np.random.Generator) -> Array:
        return _unit(self.minimum)[None]

    def mean(self, x: Array) -> Array:
        """The search is offered one step. Other points, which may break a constraint or belong to
        an earlier run, are worth nothing to it."""
        return np.where(np.abs(x - _unit(self.minimum)).max(1) < 1e-11, 0.0, -np.inf)

    def leads(self, x: Array) -> tuple[Array, Array]:
        return np.nan_to_num(self.mean(x), neginf=-1.0), np.zeros(len(x))

    def posterior(self, x: Array) -> tuple[Array, Array]:
        u, surface = BOX * (x - 0.5), self.surface
        means = [[surface.energy(each, self._internals(each)[0]) for each in own] for own in u]
        return np.array(means), np.array([surface.covariance(own) for own in u])

    def draw(self, rng: np.random.Generator, occasion: Any) -> Landscape:
        return self

    def belief(self, contenders: Array, sets: Any) -> Belief:
        return _Step(self, contenders, next(iter(sets.values()))[:, 0])

    def regret(self) -> float:
        """By how many eV `minimum` is expected to lie above the true one.

        Along each axis of curvature λ, a slope g is worth g² / 2λ, or what it gains in 0.1 Å.
        """
        u, step = self.minimum, 1e-4
        moves = linalg.null_space(self._internals.layout.normals(u).T).T
        if not len(moves):
            return 0.0
        slope = moves @ self.surface.gradient(u)
        bends = np.array([moves @ self.surface.gradient(u + step * each) - slope for each in moves])
        curvatures, axes = np.linalg.eigh((bends + bends.T) / (2 * step))
        doubt = moves @ self.surface.slope_covariance(self.surface.kernel.site(u)) @ moves.T
        squares = (slope @ axes) ** 2 + np.einsum("ik,ik->k", axes, doubt @ axes).clip(0)
        return float(np.minimum(squares / (2 * curvatures.clip(1e-9)), 0.1 * squares**0.5).sum())


class _Step(Belief, Contenders):
    """What the greedy policy needs to know of a round: which query is the step."""

    def __init__(self, fit: Landscape, contenders: Array, queries: np.ndarray) -> None:
        self.mean, self._queries = torch.from_numpy(fit.mean(contenders)), torch.tensor(queries)

    @property
    def contenders(self) -> Contenders:
        return self

    def expected_rewards(self) -> torch.Tensor:
        return self.mean[self._queries]

    def tries(self, contender: int) -> torch.Tensor:
        return self._queries == contender

    def _unknown(self, *_: Any) -> Any:
        raise NotImplementedError("a structure is only relaxed by greedy steps")

    gaps = information = covariance = log_det = _unknown  # type: ignore[assignment]


def _unit(u: Array) -> Array:
    """On the unit cube, rounded as a study rounds it, so that a cheap model is not asked twice."""
    return (0.5 + u / BOX).round(12)


def _bends(slopes: list[Array]) -> bool:
    """Whether a prior works at the latest sites. A study continues a failed one in a plane."""
    return bool(slopes[-1].any()) and (len(slopes) == 1 or not np.array_equal(slopes[0], slopes[1]))


def _merged(u: Array, slopes: Array, count: int) -> tuple[Array, Array, Array]:
    """Up to `count` means of nearby geometries and of their gradients, and one over their sizes.

    The last holds the latest. Merging goes by Ward's criterion, in the order of the results.
    """
    groups: list[list[int]] = []
    for i in range(len(u)):
        groups.append([i])
        if len(groups) > count:
            centres, shares = np.array([u[g].mean(0) for g in groups]), [1 / len(g) for g in groups]
            costs = cdist(centres, centres, "sqeuclidean") / np.add.outer(shares, shares)
            costs[np.tril_indices(len(groups))] = np.inf
            a, b = np.unravel_index(costs.argmin(), costs.shape)
            groups[b] += groups[a]
            del groups[a]
    at, told = (np.array([each[g].mean(0) for g in groups]) for each in (u, slopes))
    return at, told, np.array([1 / len(g) for g in groups])
