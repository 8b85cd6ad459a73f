"""Features under which the two ends of a periodic parameter are one point."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Circles:
    """Each `periodic` column bent into a circle of the same length."""

    periodic: np.ndarray

    def __call__(self, x: Tensor) -> Tensor:
        angles = 2 * math.pi * x[..., self.periodic]
        circles = torch.cat([angles.cos(), angles.sin()], -1) / (2 * math.pi)
        return torch.cat([x[..., ~self.periodic], circles], -1)


@dataclass(frozen=True, eq=False)
class Unrolled:
    """For a local model: the shortest move from its `centre`, after its `metric`."""

    periodic: np.ndarray
    centre: Tensor
    metric: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        moves = x - self.centre
        return (moves - moves.detach().round() * x.new_tensor(self.periodic)) @ self.metric
