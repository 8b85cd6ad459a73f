"""From the user's units to the model's, in which f is maximised and of about unit size."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

LEVEL = 1e-9
"""A row that reads less than this of the constant 1 is a difference, but for rounding."""


class Rows(NamedTuple):
    """Numeric readings, each divided by its functional's size so that they are comparable.

    Attributes:
        level: The functionals applied to the constant 1.
        noise: The told standard deviations, or None.
    """

    level: Tensor
    repeats: Tensor
    mean: Tensor
    scatter: Tensor
    noise: Tensor | None


class Scaling(NamedTuple):
    """The model's f is (the user's f − `centre`) / `scale`, negated when minimising.

    `scale` is 0 until the readings have shown any variation.
    """

    centre: float = 0.0
    scale: float = 0.0

    @classmethod
    def of(cls, parts: Sequence[Rows], anchor: float | None = None) -> Scaling:
        """That of these readings, about their own level or an `anchor`."""
        if not parts:
            return cls(anchor or 0.0, 1.0)
        level, mean = torch.cat([p.level for p in parts]), torch.cat([p.mean for p in parts])
        centre = float(level @ mean / (level @ level)) if level.any() else 0.0
        centre = centre if anchor is None else anchor
        noise = [(p.scatter / p.repeats).sqrt() if p.noise is None else p.noise for p in parts]
        sizes = torch.maximum((mean - centre * level).abs(), torch.cat(noise))
        peak = float(sizes.max()) or 1.0  # Squares of the sizes themselves could overflow.
        scale = peak * float((sizes / peak).square().mean().sqrt())
        return cls(centre, scale if scale > 1e-14 * abs(centre) else 0.0)

    @property
    def divisor(self) -> float:
        """`scale`, or 1 while there is none."""
        return self.scale or 1.0

    def suits(self, fresh: Scaling) -> bool:
        """Whether it still describes readings whose own scaling is `fresh`."""
        near = abs(fresh.centre - self.centre) <= self.scale
        return near and self.scale / 2 <= fresh.scale <= 2 * self.scale
