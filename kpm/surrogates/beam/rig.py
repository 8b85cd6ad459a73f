"""A study's screens and knobs, and the layout of the numbers that place a beam among them.

At unit settings x, the spots on all screens lie at u = place − (x − ½) @ response. That is linear
in the unknowns whatever the mounting, so a flipped or swapped axis is no harder than a wrong gain.
"""

from __future__ import annotations

from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from kpm.feedback.offsets import on_cube
from kpm.feedback.task import Task
from kpm.space.parameters import Array
from kpm.surrogates.beam import form
from kpm.surrogates.beam.spots import Camera

FLAT, SPARE = 1e-6, 4
"""Offsets that extend less than this share of their most along a direction do not reach it. So many
directions may be out of their reach: with more, most of the problem is not the spot's."""


class View(NamedTuple):
    """One screen. Its offsets span `k x knobs` orthonormal `axes` of the unit cube, with a doubt of
    `calibration`, and its spot has this `part` of all spots' coordinates."""

    camera: Camera
    axes: Array
    part: slice
    calibration: float


class Rig:
    """The unknowns are the place, with a clock its two derivatives, the response, and these.

    Attributes:
        aim: Where the spots lie when the objective is at its best. The offsets say 0.
        form: The weights of the features, for each coordinate's width and then the `heights`.
        noise: The logarithm of the meter's noise, where it is not told.
        gain: That of the meter's reading over the spot's height.

    The spots have `size` coordinates together, and `nominal` is their response according to the
    offsets. The `steering` columns of the unit cube suffice to centre them, and the rest are
    `spare`. `untold` projects onto the directions that the offsets do not reach.
    """

    def __init__(self, task: Task) -> None:
        space = task.space
        self.free, self.clock, self.knobs = space.continuous, space.clock, sum(space.continuous)
        self.views: dict[str, View] = {}
        self.size = 0
        for name, kind in task.kinds.items():
            if kind.offsets is not None:
                offsets = on_cube(kind.offsets, space)[:, self.free]
                axes = spanned(offsets)
                part = slice(self.size, self.size + len(axes))
                self.views[name] = View(Camera(offsets @ axes.T), axes, part, kind.calibration or 0)
                self.size = part.stop
        axes, columns = np.vstack([v.axes for v in self.views.values()]), np.flatnonzero(self.free)
        self._span, order = spanned(axes), qr(axes, mode="r", pivoting=True)[1]
        self._steering, self._spare = map(np.sort, np.split(order, [len(self._span)]))
        self.steering, self.spare = columns[self._steering], columns[self._spare]
        self.untold = np.eye(self.knobs) - self._span.T @ self._span
        self._apart = self.size == len(self.steering)
        self.nominal = np.linalg.pinv(axes) if self._apart else axes.T
        self.form_prior = partial(form.prior, self.knobs, self._spare, self.size)
        count = len(self.features(self.free / 2))
        sizes = self.size * (3 if self.clock else 1), self.knobs * self.size, self.size
        ends = list(accumulate([*sizes, count * (self.size + 1)]))
        self.motion, self.response, self.aim, self.form = map(slice, [0, *ends], ends)
        self.noise, self.gain, self.count = range(ends[-1], ends[-1] + 3)
        self.heights = slice(ends[-1] - count, ends[-1])

    def features(self, unit_x: Array) -> Array:
        return form.features(unit_x[..., self.free], self._spare)

    def rows(self, unit_x: Array, aimed: bool = False) -> Array:
        """`... x size x count`: what gives the spots at these settings, less the aim if `aimed`."""
        x, eye = unit_x[..., self.free] - 0.5, np.eye(self.size)
        rows = np.zeros((*x.shape[:-1], self.size, self.count))
        rows[..., : self.size], rows[..., self.aim] = eye, -eye * aimed
        rows[..., self.response] = -np.kron(x[..., None, :], eye)
        return rows

    def responses(self, unknowns: Array) -> Array:
        """`... x knobs x size`."""
        return unknowns[..., self.response].reshape(*unknowns.shape[:-1], self.knobs, self.size)

    def spots(self, unknowns: Array, unit_x: Array) -> Array:
        """`N x n x size`: how far each draw's spots are from its aim at `n` or `N x n` settings."""
        place = unknowns[:, None, : self.size] - unknowns[:, None, self.aim]
        return place - (unit_x[..., self.free] - 0.5) @ self.responses(unknowns)

    def turns(self, unknowns: Array, root: Array) -> Array:
        """`N x size x columns`: the steering that takes out each coordinate, weighed by `root`."""
        turns = np.zeros((len(unknowns), self.size, len(self.free)))
        responses = self.responses(unknowns)[:, self._steering]
        turns[..., self.steering] = root @ np.linalg.pinv(responses @ root)
        return turns

    def map(self, name: str, response: Array) -> Array:
        """`knobs x knobs`, which takes a screen's offsets on the unit cube to the true ones."""
        view, response = self.views[name], self._span @ response
        whole, own = np.linalg.pinv(response), np.linalg.pinv(response[..., view.part])
        true = whole[..., view.part, :] if self._apart else own
        return np.eye(self.knobs) + view.axes.T @ (true @ self._span - view.axes)


def spanned(offsets: Array) -> Array:
    """The directions that offsets reach: an image's rows and columns, if they are square."""
    _, extents, axes = np.linalg.svd(offsets, full_matrices=False)
    axes = axes[extents > FLAT * extents[0]]
    steps = np.diff(offsets, axis=0) @ axes.T
    if not len(axes) or not len(steps):
        return axes
    return np.linalg.qr(np.column_stack([steps[0], np.eye(len(axes))]))[0].T @ axes


def rig_of(task: Task, meters: set[str], obstacle: str) -> tuple[Rig | None, str]:
    """The rig of a study that follows a beam, or else what that would need.

    It raises ValueError if a calibration was asked for, and cannot be learned.
    """
    screens = [kind for kind in task.kinds.values() if kind.offsets is not None]
    if not any(kind.calibration is not None or task.space.clock for kind in screens):
        return None, "offsets in the shape of an image, calibration= or a Clock"
    if not (obstacle := obstacle or _obstacle(task, meters)):
        if len((rig := Rig(task)).spare) <= SPARE:
            return rig, ""
        obstacle = f"screens whose offsets together move all parameters but {SPARE} at most"
    if any(kind.options().get("calibration") for kind in screens):
        raise ValueError(f"calibration= needs {obstacle}")
    return None, obstacle


def _obstacle(task: Task, meters: set[str]) -> str:
    space = task.space
    if not task.fit:
        return "kpm's own model: leave out fit=False"
    if task.objective is not None or task.prior:
        return "a study with no Stencil and no prior"
    varied = [name for name, axis in space.axes.items() if axis.size > 1 and name != space.clock]
    if len(varied) != space.continuous.sum() or space.periodic.any():
        return "plain real parameters, and no context but a Clock"
    for kind in task.kinds.values():
        meter = kind.name in meters and len(kind.fields) == 1
        if kind.points > 1 or (kind.offsets is None and kind.fields and not meter):
            return f"kinds that read an image, the objective or nothing, unlike {kind.name!r}"
        if kind.offsets is not None and not on_cube(kind.offsets, space).any():
            return f"screens whose offsets move a parameter, unlike {kind.name!r}"
    return ""
