"""Conditioning on the answers of many voters, who are independent given the population's f."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from kpm.models.likelihoods import Sites
from kpm.models.linalg import forward, log_det, scaled_root
from kpm.models.posterior.process import Process, Projection
from kpm.models.posterior.solvers import Basis, Dense, LowRank
from kpm.models.voters import NOBODY

RUN = 64
"""Rows that are nobody's are taken so many at a time: they share only what the basis misses."""


class Block(NamedTuple):
    """One voter's rows: their positions, their features, and the covariance that those leave."""

    voter: int
    at: Tensor
    features: Tensor
    rest: Tensor


def blocks_of(process: Process, rows: Projection, basis: Basis) -> list[Block]:
    assert rows.voters is not None
    blocks = []
    for voter in rows.voters.unique().tolist():
        every = (rows.voters == voter).nonzero()[:, 0]
        for at in every.split(RUN) if voter == NOBODY else [every]:
            own, features = rows[at], basis.features[:, at].T.contiguous()
            rest = process.covariance(own, own) - features @ features.T
            blocks.append(Block(voter, at, features, rest))
    return blocks


class _Whitened(NamedTuple):
    """A block's features and readings in units of their noise, own taste included."""

    factor: Tensor
    features: Tensor
    readings: Tensor


class ByVoter(LowRank):
    """Conditioning f through a `Basis`, with each voter's taste as noise that their rows share.

    The time is linear in the number of voters. Past the basis's rank it is the PITC approximation.
    """

    def __init__(self, rows: Projection, basis: Basis, blocks: list[Block], sites: Sites) -> None:
        self.rows, self.basis, self.anchors = rows, basis, basis.anchors
        self.blocks, self.sites, self._scale = blocks, sites, sites.precision.sqrt()
        self._parts = [self._whitened(block) for block in blocks]
        features = torch.cat([part.features for part in self._parts])
        readings = torch.cat([part.readings for part in self._parts])
        self._information, self._pull = features.T @ features, features.T @ readings
        self._settle()
        self.log_det = log_det(self.factor) + sum(log_det(part.factor) for part in self._parts)
        self.misfit = (readings - features @ self.theta).square().sum() + self.theta.square().sum()

    def _whitened(self, block: Block) -> _Whitened:
        scale = self._scale[block.at]
        factor = scaled_root(block.rest, scale)
        errors = (self.sites.mean[block.at] - self.basis.mean[block.at])[:, None]
        features, readings = (forward(factor, e * scale[:, None]) for e in (block.features, errors))
        return _Whitened(factor, features, readings)

    def _settle(self) -> None:
        self.factor = scaled_root(self._information)
        self.theta = torch.cholesky_solve(self._pull, self.factor)
        self.weights = torch.linalg.solve_triangular(self.basis.factor.T, self.theta, upper=True)

    def marginals(self) -> tuple[Tensor, Tensor]:
        mean, variance = self.basis.mean.clone(), torch.zeros_like(self.basis.mean)
        unexplained = mean.new_empty(len(mean), len(self.theta))
        for (_, at, features, rest), part in zip(self.blocks, self._parts, strict=True):
            gain = forward(part.factor, rest * self._scale[at, None]).T
            unexplained[at] = features - gain @ part.features
            mean[at] += (gain @ part.readings)[:, 0]
            variance[at] = rest.diagonal() - gain.square().sum(1)
        shared = forward(self.factor, unexplained.T).square().sum(0)
        return mean + (unexplained @ self.theta)[:, 0], variance + shared

    @cached_property
    def places(self) -> dict[int, int]:
        """Where each voter is among the blocks."""
        return {block.voter: i for i, block in enumerate(self.blocks)}

    def without(self, voter: int) -> ByVoter:
        """The update that all the others' answers make."""
        others, part = copy(self), self._parts[self.places[voter]]
        others._information = self._information - part.features.T @ part.features
        others._pull = self._pull - part.features.T @ part.readings
        others._settle()
        return others


def with_voter(process: Process, voter: int) -> Process:
    """The same posterior, in a form that also holds this voter's own taste."""
    first, *later = process.updates or [None]
    if not isinstance(first, ByVoter) or voter not in first.places or later:
        return process
    others, at = (
        replace(process, updates=(first.without(voter),)),
        first.blocks[first.places[voter]].at,
    )
    rows = others.project(first.rows[at].functionals, voter)
    sites = Sites(first.sites.precision[at], first.sites.mean[at])
    own = Dense(rows, others.covariance(rows, rows), sites)
    others.updates[0].log_det = first.log_det - own.log_det
    return others.then(own)
