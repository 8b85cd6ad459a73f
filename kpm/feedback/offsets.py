"""Offsets from a setting: where a screen reads f, and where a stencil sums it."""

from __future__ import annotations

from base64 import b64decode, b64encode
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kpm.feedback.fields import MAX_NUMBERS
from kpm.space.parameters import Array
from kpm.space.space import Space

MAX_STENCIL = 256

MAX_LISTED = 10_000
"""More numbers than this are stored as bytes: a list for each pixel takes seconds to make."""

NODES, THINNING_ERROR = 49, 1e-3
"""A fitted model reads a larger stencil at so many of its offsets, if it errs by no more."""


class Stencil:
    """The objective Σ `weights` · f(params + offset), such as the power that falls on a target.

    Each row of `offsets` has one number for each parameter, in its units. They may leave the
    bounds and are never clipped. The weights default to the average.

    Raises:
        ValueError: If there is not one finite weight for each offset, or there are over 256.

    Examples:
        >>> kpm.Stencil([[-0.1], [0.1]]).weights
        array([0.5, 0.5])
    """

    def __init__(self, offsets: ArrayLike, weights: ArrayLike | None = None) -> None:
        self.offsets = checked(offsets)
        count = len(self.offsets)
        self.weights = np.full(count, 1 / count) if weights is None else np.array(weights, float)
        if self.offsets.ndim != 2 or self.weights.shape != (count,):
            raise ValueError(
                f"a stencil needs one weight for each row of offsets, not {self.weights.shape} "
                f"weights for {self.offsets.shape} offsets"
            )
        if not np.isfinite(self.weights).all() or not self.weights.any():
            raise ValueError("a stencil's weights must be finite, and not all zero")
        if count > MAX_STENCIL:
            raise ValueError(f"{count} offsets exceed the limit of {MAX_STENCIL}: use fewer nodes")


def describe_stencil(stencil: Stencil) -> dict[str, Any]:
    """The arguments that rebuild it."""
    return {"offsets": stencil.offsets.tolist(), "weights": stencil.weights.tolist()}


def packed(offsets: Array) -> Any:
    """JSON that `checked` reads. A parameter's plane loses the axes along which it is constant."""
    if offsets.size <= MAX_LISTED:
        return offsets.tolist()
    planes = []
    for plane in np.moveaxis(offsets, -1, 0):
        for axis in range(plane.ndim):
            first = plane.take([0], axis)
            plane = first if (plane == first).all() else plane
        content = b64encode((plane + 0.0).astype("<f8").tobytes()).decode()
        planes.append({"shape": list(plane.shape), "float64": content})
    return {"shape": list(offsets.shape[:-1]), "planes": planes}


def _unpacked(shape: list[int], planes: list[dict[str, Any]]) -> Array:
    arrays = [np.frombuffer(b64decode(p["float64"]), "<f8").reshape(p["shape"]) for p in planes]
    return np.stack([np.broadcast_to(array, shape) for array in arrays], -1)


def widened(offsets: Array, old: Space, new: Space) -> Array:
    """The same offsets in a space with more parameters: 0 along any that needs a column."""
    width = offsets.shape[-1]
    before, after = ([[*s.reals], [*s.chosen], [*s.parameters]] for s in (old, new))
    names = next(now for then, now in zip(before, after, strict=True) if len(then) == width)
    return np.concatenate([offsets, np.zeros((*offsets.shape[:-1], len(names) - width))], -1)


def checked(offsets: ArrayLike) -> Array:
    """An array whose last axis runs over parameters. A flat list is for a single parameter."""
    try:
        array = _unpacked(**offsets) if isinstance(offsets, dict) else np.array(offsets, float)
    except (TypeError, ValueError):
        raise ValueError("offsets must be rows of numbers, all of one length") from None
    if not array.ndim or not array.size or not np.isfinite(array).all():
        raise ValueError("offsets must be rows of finite numbers, and at least one")
    array = array[:, None] if array.ndim == 1 else array
    if array[..., 0].size > MAX_NUMBERS:
        raise ValueError(f"{array[..., 0].size:,} offsets exceed the limit of {MAX_NUMBERS:,}")
    return array


def offset_columns(offsets: Array, space: Space) -> list[str]:
    """The parameter of each column. Those of contexts, or of all but reals, may be absent."""
    layouts = [list(space.parameters), list(space.chosen), list(space.reals)]
    names = next((names for names in layouts if len(names) == offsets.shape[-1]), None)
    if names is None:
        raise ValueError(
            f"offsets have {offsets.shape[-1]} columns: give one for each of {list(space.chosen)}"
        )
    return names


def on_cube(offsets: Array, space: Space) -> Array:
    """`s x d` offsets on the unit cube."""
    offsets, names = offsets.reshape(-1, offsets.shape[-1]), offset_columns(offsets, space)
    unit_x = np.zeros((len(offsets), space.width))
    for name, column in zip(names, offsets.T, strict=True):
        if not column.any():
            continue
        real = space.reals.get(name)
        if real is None or real.log or real.step is not None:
            raise ValueError(
                f"only plain real parameters can have offsets, and {name!r} is not one"
            )
        unit_x[:, space.columns[name]] = column[:, None] / space.axes[name].span
    return unit_x.round(12)


def binned(offsets: Array, most: int) -> tuple[np.ndarray, Array]:
    """Each offset's bin, on an even grid of at most `most` cells, and the bins' centroids."""
    offsets = np.asfortranarray(offsets)  # NumPy is slow along the long axis of short rows
    low, extent = offsets.min(0), np.ptp(offsets, axis=0)
    side = max(int(most ** (1 / max(int(np.count_nonzero(extent)), 1)) + 1e-9), 1)
    cells = np.minimum((offsets - low) / np.where(extent > 0, extent, 1) * side + 1e-9, side - 1)
    cells = cells.astype(int)[:, extent > 0]
    numbers = cells @ side ** np.arange(cells.shape[1])[::-1]
    bins = (np.cumsum(np.bincount(numbers) > 0) - 1)[numbers]  # without the empty cells
    centroids = np.column_stack([np.bincount(bins, column) for column in offsets.T])
    return bins, centroids / np.bincount(bins)[:, None]


def thinned(stencil: Stencil) -> Stencil:
    """Fewer offsets that sum alike every function whose features are a third of their extent.

    A round costs the square of their number. They are picked by pivoting among Gaussian bumps and
    the constant, and weighted to give each of those its sum.
    """
    if len(stencil.offsets) <= NODES:
        return stencil
    from scipy.linalg import qr

    x = stencil.offsets / np.where((extent := np.ptp(stencil.offsets, axis=0)) > 0, extent, 1)
    bumps = np.exp(-4.5 * np.square(x[:, None] - x).sum(-1))
    sums = np.vstack([np.full(len(x), 1e3), bumps])
    kept = np.sort(qr(sums, pivoting=True, mode="r")[1][:NODES])
    weights = np.linalg.lstsq(sums[:, kept], sums @ stencil.weights, rcond=1e-9)[0]
    error = np.abs(bumps[:, kept] @ weights - bumps @ stencil.weights).max()
    alike = error < THINNING_ERROR * np.abs(stencil.weights).sum()
    return Stencil(stencil.offsets[kept], weights) if alike else stencil
