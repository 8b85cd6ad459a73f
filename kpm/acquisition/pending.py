"""BoTorch's `X_pending`: actions that have been taken and whose readings have not come in."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import torch
from botorch.acquisition import AcquisitionFunction
from torch import Tensor

from kpm.functionals import Functionals
from kpm.models.gp import FunctionalGP
from kpm.models.likelihoods import Likelihood
from kpm.models.posterior.process import Process

Planned = list[tuple[Functionals, Likelihood]]
"""Batches of functionals that are being read, and how."""


class Anticipating(AcquisitionFunction):
    """Values actions as they will be valued once those at `X_pending` have come out as expected.

    It follows the model's hyperparameters, and starts afresh whenever they have changed.
    """

    model: FunctionalGP
    _process: Process  # the posterior on which it was built
    X_pending: Tensor | None = None  # type: ignore[assignment]
    _cache: tuple[Process, Tensor | None, int, Any] | None = None

    @abstractmethod
    def _planned(self, pending: Tensor, q: int) -> Planned:
        """What is being read at `n x d` points, if an action has q of them."""

    @abstractmethod
    def _given(self, planned: Planned) -> Any:
        """This function on the model that anticipates these readings, with nothing pending."""

    def _anticipated(self, q: int) -> Any:
        """That function for `X_pending` and the model as it is now, or None if it is this one."""
        process, pending, cache = self.model.process, self.X_pending, self._cache
        if pending is None or not pending.numel():
            if process is self._process:
                return None
            pending = None
        elif pending.ndim != 2:
            raise ValueError(f"X_pending must be n x d points, not of shape {tuple(pending.shape)}")
        if cache is None or cache[0] is not process or cache[1] is not pending or cache[2] != q:
            with torch.no_grad():
                planned = [] if pending is None else self._planned(pending.double(), q)
                self._cache = cache = process, pending, q, self._given(planned)
        return cache[3]
