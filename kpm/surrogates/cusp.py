"""The doubt about the height of a peak that lies between noisy readings.

A smooth kernel rounds off a kink or a cusp there, and its variance does not show that it has.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kpm.functionals import Functionals, layout
from kpm.functionals.terms import Term
from kpm.space.parameters import ROUNDING, Array
from kpm.space.space import Space
from kpm.surrogates.diagnostics import Gaussian, can_validate

POWERS = 0.5, 2.0, 0.0
"""The powers of the distance from the peak that make a cusp, a smooth top and a level."""

BLENDS = 256
"""The peak is sought among so many weighted averages of the settings nearest the best one."""


class Cusp(NamedTuple):
    """The objective may be higher by `height`, in a model's units, within `width` of its `peak`."""

    space: Space
    peak: Array
    width: float = 1.0
    height: float = 0.0

    @classmethod
    def of(cls, fit: Gaussian) -> Cusp:
        """The `POWERS` are fitted to the readings by generalised least squares. The height is what
        the model's mean loses of the cusp at the peak, less what chance would give."""
        data, space, process = fit.data, fit.setup.space, fit.process
        x = data.points[(data.held & np.isfinite(data.values))[data.owners]]
        count, exact = 2 * space.continuous.sum() + 1, data.exact or data.exact_here
        if exact or not 1 < count <= len(x) or not fit.setup.task.fit or not can_validate(fit):
            return cls(space, np.zeros(space.width))
        moves = space.moves(best := x[fit.mean(x).argmax()], x)
        moves = moves[np.linalg.norm(moves, axis=1).argsort()[:count]]
        shares = np.random.default_rng(0).dirichlet(np.full(count, 0.5), BLENDS)
        blends = best + shares @ moves * space.continuous
        peak, update = blends[fit.mean(blends).argmax()], process.updates[0]
        centre = fit.setup.tensor(peak), fit.setup.tensor(space.periodic)

        def shapes(rows: Functionals) -> Tensor:
            return torch.stack([layout.total(rows, partial(_power, p, *centre)) for p in POWERS], 1)

        read, top = shapes(update.anchors.functionals), process.project(fit.objective(peak[None]))
        weights = update.solve(read)
        doubt = torch.linalg.pinv(read.T @ weights, hermitian=True)[0]
        multiple, variance = -float(doubt @ read.T @ update.weights), float(doubt[0])
        if not max(multiple, 0) ** 2 > variance > 0:
            return cls(space, peak)
        lost = float((top.crosses[0].T @ weights - shapes(top.functionals))[0] @ doubt) / variance
        width = max(np.linalg.norm(best + moves - peak, axis=1).mean(), ROUNDING)
        return cls(space, peak, width, abs(lost) * (multiple**2 - variance) ** 0.5)

    def covariance(self, x: Array) -> Array:
        """`n x q x q`, at `n x q x d` points."""
        squares = np.square(self.space.moves(self.peak, x) / self.width).sum(-1)
        std = self.height * np.exp(-squares / 2)
        return std[..., None] * std[..., None, :]


def _power(power: float, peak: Tensor, periodic: Tensor, term: Term) -> Tensor:
    """What a term reads of this power of ‖x − peak‖. Derivatives above the first read nothing."""
    away = term.points - peak
    away = away - periodic * away.round()
    distance = away.norm(dim=-1, keepdim=True).clamp_min(ROUNDING)
    if not term.order:
        return term.apply(distance**power)[..., 0]
    slopes = (term.directions[0] * (power * away * distance ** (power - 2))[..., None, :]).sum(-1)
    return term.apply(slopes.flatten(-2)[..., None] * (term.order == 1))[..., 0]
