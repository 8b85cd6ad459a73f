"""Which readings a fit looks at, so that it takes a bounded time however many there are."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from kpm.functionals import directional, layout
from kpm.kernels.forms import Chained
from kpm.models.likelihoods import Readings
from kpm.models.posterior.inference import FEATURE_ROWS, has_few_atoms, suits_features, voters_of
from kpm.models.posterior.process import Process

ROWS = 600
"""About the most rows whose joint evidence is computed."""

POINTS = 48
"""The most points at which long gradients count."""

PANEL_ROWS, PANELS = 360, 8
"""Many voters are taken as at most so many separate panels, of about so many rows each."""


def groups(readings: Sequence[Readings], prior: Process | None = None) -> list[Sequence[Readings]]:
    """Sets of readings whose log evidences are added, as if they were independent.

    Given the `prior`, gradients under a kernel on features stay whole, for it ties their axes.
    """
    if (voters := voters_of(readings)) is not None:
        return [readings] if len(voters) <= ROWS else _panels(readings, voters)
    if prior and any(isinstance(form, Chained) for form in prior.gram.forms):
        whole = [r for r in readings if suits_features(prior, r)]
        if whole:
            others = [r for r in readings if all(r is not each for each in whole)]
            return [*([r] for r in whole), *(groups(others, prior) if others else [])]
        sloped = any(term.order for r in readings for term in layout.terms(r.functionals))
        if sloped and sum(len(r.functionals) for r in readings) <= FEATURE_ROWS:
            return [readings]
    if sum(len(r.functionals) for r in readings) <= ROWS or has_few_atoms(readings):
        return [readings]
    apart: list[Sequence[Readings]] = [[_by_axis(r)] for r in readings if _long_gradients(r)]
    kept = _thinned([r for r in readings if not _long_gradients(r)], ROWS)
    return [*apart, kept] if kept else apart


def _panels(readings: Sequence[Readings], voters: Tensor) -> list[Sequence[Readings]]:
    """A voter's rows stay together, and beside another's: that is what tells taste from noise."""
    each, place = voters.unique(return_inverse=True)
    count = max(min(-(-len(voters) // PANEL_ROWS), len(each) // 2), 1)
    panel = (place % count).split([len(r.values) for r in readings])
    panels: list[Sequence[Readings]] = []
    for number in range(min(count, PANELS)):
        rows = [(own == number).nonzero()[:, 0] for own in panel]
        parts = [r._select(at) for r, at in zip(readings, rows, strict=True) if len(at)]
        panels.append(_thinned(parts, ROWS))
    return panels


def _thinned(readings: Sequence[Readings], room: int) -> list[Readings]:
    kept, rest = [], sorted(readings, key=lambda r: len(r.values))
    for done, r in enumerate(rest):  # small sets are kept whole, and large ones share what is left
        allowed = max(room // (len(rest) - done), 1)
        kept.append(r if len(r.values) <= allowed else r._select(_spread(r, allowed)))
        room -= len(kept[-1].values)
    return kept


def _long_gradients(readings: Readings) -> bool:
    term, *others = layout.terms(readings.functionals)
    return (
        readings.likelihood._conjugate
        and not others
        and term.order == term.weights.shape[-1] == len(term.directions[0]) == 1
        and term.per_point * POINTS > ROWS
    )


def _by_axis(readings: Readings) -> Readings:
    """A batch with a member for each axis: its partials at evenly spread points.

    No axis may be left out, for only its own partials pin down its lengthscale.
    """
    term, likelihood = layout.terms(readings.functionals)[0], readings.likelihood
    count = len(term.points)
    points = np.linspace(0, count - 1, min(count, POINTS)).astype(int).tolist()

    def table(rows: Tensor, missing: float = 0.0) -> Tensor:
        cells = rows.new_full((term.atoms,), missing).index_copy(0, term.indices()[:, 0], rows)
        return cells.view(count, -1)[points].T

    likelihood = likelihood._rearranged(lambda each: table(each, 1.0))
    rows = directional(term.points[points], term.directions[0][0, :, None])
    scatter = None if readings.scatter is None else table(readings.scatter)
    rows = rows * table(term.weights[:, 0])
    return Readings(rows, table(readings.values), likelihood, table(readings._repeats), scatter)


def _spread(readings: Readings, count: int) -> Tensor:
    """About `count` rows: all of those at evenly spread points."""
    size, width = len(readings.values), min(layout.terms(readings.functionals)[0].per_point, count)
    width = max(width, readings.likelihood._width)
    first = np.linspace(0, size // width - 1, max(count // width, 1)).astype(int) * width
    rows = (first[:, None] + np.arange(width)).ravel()
    return torch.as_tensor(rows, device=readings.values.device)
