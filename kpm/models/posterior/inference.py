"""From a prior and readings to a posterior, by the solver that suits their size."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from kpm.functionals import Functionals, stack
from kpm.models.likelihoods import Gaussian, Likelihood, Readings, Sites
from kpm.models.posterior.gradients import GradientGrid, is_gradient_grid
from kpm.models.posterior.process import Process
from kpm.models.posterior.propagation import Solver, propagate
from kpm.models.posterior.solvers import Basis, Dense, LowRank

DENSE_ROWS = 2000
"""The most rows for one Cholesky factor. Expectation propagation takes several, so half of it."""

GRID_AXES = 10
"""With fewer partials a point than this, many gradients are closer to low rank than to a grid."""


def infer(process: Process, readings: Sequence[Readings], tolerance: float) -> Process:
    """`process` given `readings`. Batched readings, such as fantasies, follow the rest in turn."""
    plain = [r for r in readings if not r._batched]
    if grid := next((r for r in plain if _suits_grid(process, r)), None):
        precision, mean = grid.likelihood._exact(grid)[0]
        rows, sites = process.project(grid.functionals), Sites(precision * grid._repeats, mean)
        process = process.then(GradientGrid(process.gram, rows, sites))
    for group in [[r for r in plain if r is not grid], *([r] for r in readings if r._batched)]:
        if group:
            process = process.then(propagate(group, _solver(process, group), tolerance)[0])
    return process


def anticipate(process: Process, planned: Sequence[tuple[Functionals, Likelihood]]) -> Process:
    """`process` once batches of functionals have been read and came out as expected.

    Means stay and covariances shrink, so no reading is needed. Of many rows, some stand for all.
    """
    for functionals, likelihood in planned:
        zeros = functionals._level() * 0
        if not isinstance(likelihood, Gaussian):
            rows = process.project(functionals)
            moments = rows.mean, process.covariance(rows, rows).diagonal(0, -2, -1).clamp_min(0)
        else:
            moments = zeros, zeros
        parts = likelihood._precision(*moments).split(functionals._sizes, -1)
        precision = torch.cat([part.flatten() for part in parts])
        stride = -(-len(precision) // (32 if process.iterative else DENSE_ROWS // 2))
        kept = torch.arange(0, len(precision), stride, device=precision.device)
        rows = process.project(functionals.flatten()._select(kept))
        sites = Sites(precision[kept], rows.mean)
        process = process.then(Dense(rows, process.covariance(rows, rows), sites))
    return process


def log_evidence(prior: Process, readings: Sequence[Readings], tolerance: float) -> Tensor:
    """log p(readings), differentiable in the hyperparameters."""
    return propagate(readings, _solver(prior, readings), tolerance)[1]


def has_few_atoms(readings: Sequence[Readings]) -> bool:
    """Whether many rows are made of far fewer values, as are duels among a list of items."""
    rows = sum(len(r.functionals) for r in readings)
    atoms = sum(term.atoms for r in readings for term in r.functionals._terms)
    return rows >= max(2 * atoms, 200)


def _suits_grid(process: Process, readings: Readings) -> bool:
    rows = readings.functionals
    return (
        not process.updates
        and isinstance(readings.likelihood, Gaussian)
        and len(rows) > DENSE_ROWS
        and rows._terms[0].per_point >= GRID_AXES
        and is_gradient_grid(process.gram, rows)
    )


def _solver(process: Process, readings: Sequence[Readings]) -> Solver:
    rows = process.project(stack([r.functionals for r in readings]))
    exact = all(isinstance(r.likelihood, Gaussian) for r in readings)
    small = len(rows.functionals) <= (DENSE_ROWS if exact else DENSE_ROWS // 2)
    if readings[0]._batched or (small and not has_few_atoms(readings)):
        return partial(Dense, rows, process.covariance(rows, rows))
    zeros = [torch.zeros_like(r.values) for r in readings]
    sharpest = [
        r.likelihood._precision(z, z) * r._repeats for r, z in zip(readings, zeros, strict=True)
    ]
    return partial(LowRank, Basis(process, rows, torch.cat(sharpest).detach()))
