"""BoTorch's `X_pending`: actions that have been taken and whose readings have not come in."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import torch
from botorch.acquisition import AcquisitionFunction
from torch import Tensor

from kpm.functionals import Functionals
from kpm.models.likelihoods import Likelihood

Planned = list[tuple[Functionals, Likelihood]]
"""Batches of functionals that are being read, and how."""


class Anticipating(AcquisitionFunction):
    """Values actions as they will be valued once those at `X_pending` have come out as expected."""

    X_pending: Tensor | None = None  # type: ignore[assignment]
    _cache: tuple[Tensor, int, Any] | None = None

    @abstractmethod
    def _planned(self, pending: Tensor, q: int) -> Planned:
        """What is being read at `n x d` points, if an action has q of them."""

    @abstractmethod
    def _given(self, planned: Planned) -> Any:
        """This function on the model that anticipates these readings, with nothing pending."""

    def _anticipated(self, q: int) -> Any:
        """That function for `X_pending`, or None if nothing is pending."""
        if (pending := self.X_pending) is None or not pending.numel():
            return None
        if pending.ndim != 2:
            raise ValueError(f"X_pending must be n x d points, not of shape {tuple(pending.shape)}")
        if self._cache is None or self._cache[0] is not pending or self._cache[1] != q:
            with torch.no_grad():
                self._cache = pending, q, self._given(self._planned(pending.double(), q))
        return self._cache[2]
