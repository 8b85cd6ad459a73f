"""From a prior and readings to a posterior, by the solver that suits their size."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import torch

from kpm.functionals import Functionals, layout, stack
from kpm.models.likelihoods import Likelihood, Readings, Sites
from kpm.models.posterior.axes import SharedAxes, are_many_axes
from kpm.models.posterior.features import FeatureGrid, is_feature_grid
from kpm.models.posterior.gradients import GradientGrid, is_gradient_grid
from kpm.models.posterior.panel import ByVoter, blocks_of
from kpm.models.posterior.process import Process
from kpm.models.posterior.propagation import Propagated, Solver, propagate
from kpm.models.posterior.solvers import Basis, Dense, LowRank
from kpm.models.posterior.streamed import SAMPLE, Streamed
from kpm.models.voters import NOBODY

DENSE_ROWS = 2000
"""The most rows for one Cholesky factor. Expectation propagation takes several, so half of it."""

FEATURE_ROWS = 1000
"""As `DENSE_ROWS`, for gradients under a kernel on features, whose matrix is slower to fill."""

FEATURE_AXES = 150
"""With so many partials a point, iterating is quicker than filling it for even two points."""

GRID_AXES = 10
"""With fewer partials a point than this, many gradients are closer to low rank than to a grid."""

ITERATIVE_ROWS = 32
"""The most pending rows that are anticipated when each costs an iterative solve."""

MANY_ROWS = 200
"""Below this, a Cholesky factor of all rows is quicker than finding a basis for them."""


def infer(
    process: Process, readings: Sequence[Readings], tolerance: float
) -> tuple[Process, list[Readings]]:
    """`process` given `readings`, and copies of them that start from the sites which were found.

    Batched readings, such as fantasies, follow the rest in turn.
    """
    settled = list(readings)
    plain = [i for i, r in enumerate(readings) if not r._batched]
    grids = [i for i in plain if _suits_grid(process, readings[i])]
    grids = grids or [i for i in plain if suits_features(process, readings[i])]
    if grids and voters_of(readings) is None:
        plain.remove(grids[0])
        grid = readings[grids[0]]
        precision, mean = grid.likelihood._first_sites(grid)[0]
        rows, sites = process.project(grid.functionals), Sites(precision * grid._repeats, mean)
        solver = GradientGrid if _suits_grid(process, grid) else FeatureGrid
        process = process.then(solver(process.gram, rows, sites))
    for group in filter(None, [plain, *([i] for i, r in enumerate(readings) if r._batched)]):
        members = [readings[i] for i in group]
        result = propagate(members, _solver(process, members), tolerance)
        process = process.then(result.update)
        for i, each in zip(group, result.readings, strict=True):
            settled[i] = each
    votes = [r for r in settled if r.sites is not None and not r._batched]
    return replace(process, votes=(*process.votes, *votes)), settled


def condition(process: Process, readings: Sequence[Readings], tolerance: float) -> Propagated:
    """One update for all `readings`. Its log evidence is differentiable in the hyperparameters.

    For many gradients under a kernel on features, or a batch of hundreds of axes, it is inexact.
    """
    if len(readings) == 1 and _suits_axes(process, readings[0]):
        solver = partial(SharedAxes, process.gram, process.project(readings[0].functionals))
        return propagate(readings, cast(Solver, solver), tolerance)
    return propagate(readings, _solver(process, readings), tolerance)


def anticipate(process: Process, planned: Sequence[tuple[Functionals, Likelihood]]) -> Process:
    """`process` once batches of functionals have been read and came out as expected.

    Means stay and covariances shrink, so no reading is needed. Of many rows, some stand for all.
    """
    for functionals, likelihood in planned:
        zeros = layout.level(functionals) * 0
        if not likelihood._conjugate:
            rows = process.project(functionals)
            moments = rows.mean, process.covariance(rows, rows).diagonal(0, -2, -1).clamp_min(0)
        else:
            moments = zeros, zeros
        precision = process.precision(functionals, likelihood, *moments)
        parts = precision.split(layout.sizes(functionals), -1)
        precision = torch.cat([part.flatten() for part in parts])
        stride = -(-len(precision) // (ITERATIVE_ROWS if process.iterative else DENSE_ROWS // 2))
        kept = torch.arange(0, len(precision), stride, device=precision.device)
        rows = process.project(layout.select(functionals.flatten(), kept))
        sites = Sites(precision[kept], rows.mean)
        process = process.then(Dense(rows, process.covariance(rows, rows), sites))
    return process


def voters_of(readings: Sequence[Readings]) -> torch.Tensor | None:
    """Who gave each row of them all, if anybody did."""
    if all(r.ballots is None for r in readings):
        return None
    return torch.cat(
        [
            r.ballots.voters if r.ballots else torch.full_like(r._repeats, NOBODY).long()
            for r in readings
        ]
    )


def has_few_atoms(readings: Sequence[Readings]) -> bool:
    """Whether many rows are made of far fewer values, as are duels among a list of items."""
    rows = sum(len(r.functionals) for r in readings)
    atoms = sum(term.atoms for r in readings for term in layout.terms(r.functionals))
    return rows >= max(2 * atoms, MANY_ROWS)


def suits_features(process: Process, readings: Readings) -> bool:
    """Whether these are many gradients under a kernel on features, with a solver of their own."""
    rows = readings.functionals
    width = max((term.per_point for term in layout.terms(rows)), default=0)
    most = FEATURE_ROWS if width < FEATURE_AXES else width
    return _is_long(process, readings, most) and is_feature_grid(process.gram, rows)


def _suits_grid(process: Process, readings: Readings) -> bool:
    rows = readings.functionals
    return _is_long(process, readings, DENSE_ROWS) and is_gradient_grid(process.gram, rows)


def _suits_axes(process: Process, readings: Readings) -> bool:
    if process.updates or not readings._batched or not readings.likelihood._conjugate:
        return False
    precision = readings.likelihood._first_sites(readings)[0].precision * readings._repeats
    return are_many_axes(process.gram, readings.functionals, precision)


def _is_long(process: Process, readings: Readings, most: int) -> bool:
    return (
        not process.updates
        and readings.likelihood._conjugate
        and not readings._batched
        and len(readings.functionals) > most
        and layout.terms(readings.functionals)[0].per_point >= GRID_AXES
    )


def _solver(process: Process, readings: Sequence[Readings]) -> Solver:
    rows = process.project(stack([r.functionals for r in readings]), voters := voters_of(readings))
    if len(readings) == 1 and voters is None and suits_features(process, readings[0]):
        # It has no marginals, which Gaussian readings never ask for.
        return cast(Solver, partial(FeatureGrid, process.gram, rows))
    exact = all(r.likelihood._conjugate for r in readings)
    small = len(rows.functionals) <= (DENSE_ROWS if exact else DENSE_ROWS // 2)
    if readings[0]._batched or (small and (voters is not None or not has_few_atoms(readings))):
        return partial(Dense, rows, process.covariance(rows, rows))
    if exact and voters is None and len(rows.functionals) > SAMPLE and not has_few_atoms(readings):
        return partial(Streamed, process, rows)
    zeros = [torch.zeros_like(r.values) for r in readings]
    sharpest = [
        r.likelihood.precision(z, z) * r._repeats for r, z in zip(readings, zeros, strict=True)
    ]
    basis = Basis(process, replace(rows, voters=None), torch.cat(sharpest).detach())
    if voters is None:
        return partial(LowRank, basis)
    return partial(ByVoter, rows, basis, blocks_of(process, rows, basis))
