"""What is believed of a beam before any reading, and how that goes stale with time."""

from __future__ import annotations

from functools import lru_cache
from itertools import product

import numpy as np
from scipy.linalg import expm

from kpm.space.parameters import Array
from kpm.surrogates.beam.mixture import Mixture
from kpm.surrogates.beam.rig import Rig

MOUNTINGS = [each for each in product(range(3), *[(0, 1)] * 3) if not all(each[2:])]
STRENGTH, SCALED, REMOUNTED, MISAIMED = np.transpose(MOUNTINGS)
"""For each mounting: which of the `STRENGTHS` the spare knobs have, whether the meter has units of
its own (darkness then reads 0), whether the offsets say nothing of the directions, and whether the
meter peaks elsewhere than the images say."""

SCALING, REMOUNTING, MISAIMING = 0.02, (0.02, 0.5), 0.002
"""The chances of the last three, which cost no output until the readings call for them. That of a
remounting is the doubt about the calibration, within these limits."""

STRENGTHS = (1.0, 0.5), (0.3, 0.4), (2.0, 0.1)
"""The factors by which spare knobs may do more to a spot than usual, each with its chance."""

AIMS, GAINS = (0.05, 2.0), (0.1, 1.0)
"""The doubts about the meter's aim in widths and the logarithm of its gain: as a rule, and else."""

PLACE, STRAY = 0.25, 0.2
"""The doubts about the best unit setting, and about how far a spare knob moves a spot."""

NOISE = 0.03, 0.8
"""The meter's noise as a share of the peak, and the doubt about its logarithm."""

PACES = (
    (0.003, 100.0, 0.003),
    (0.003, 100.0, 0.1),
    (0.03, 100.0, 0.01),
    (0.12, 50.0, 0.01),
    (0.3, 15.0, 0.03),
)
"""A ladder of drifts, among which the readings choose. Each has a speed in widths a tick, the ticks
for which it keeps its course, and a random walk in widths a root tick."""

CHANGE, JUMPS, JUMP = 0.003, 0.01, 2.0
"""The chances in a tick of a change of pace and of a jump, and a jump's size in widths."""

FADING, LONGEST = 0.003, 300.0
"""The height's random walk in a root tick, so that a dimmer source is not a drift, and the most
ticks that count: by then the place is forgotten at every pace but the slowest."""


def prior(rig: Rig, shape: Array) -> Mixture:
    """A component for each mounting and pace. `shape` is the covariance of the spots."""
    doubts = np.concatenate([[v.calibration] * len(v.axes) for v in rig.views.values()])
    remounting, parts = float(np.clip(doubts.max(), *REMOUNTING)), []
    gram = rig.nominal.T @ rig.nominal
    stray = np.kron(rig.untold, STRAY**2 * (alone := np.diag(gram.diagonal())))
    for mounting in np.flatnonzero((STRENGTH == 0) | bool(len(rig.spare))):
        kind, scaled, remounted, misaimed = MOUNTINGS[mounting]
        strength, weight = STRENGTHS[kind]
        weight *= SCALING**scaled * MISAIMING**misaimed * (1 - remounting, remounting)[remounted]
        mean, covariance = np.zeros(rig.count), np.zeros((rig.count, rig.count))
        if remounted:
            place, response = alone, alone / len(rig.steering)
        else:
            mean[rig.response] = rig.nominal.ravel()
            response = alone * np.maximum(doubts, 1e-4) ** 2  # a covariance needs a root
            place = gram + rig.knobs * response
        covariance[: rig.size, : rig.size] = PLACE**2 * place
        covariance[rig.aim, rig.aim] = shape * AIMS[misaimed] ** 2
        covariance[rig.response, rig.response] = np.kron(np.eye(rig.knobs), response) + stray
        mean[rig.form], covariance[rig.form, rig.form] = rig.form_prior(strength)
        meter, mean[rig.noise] = [rig.noise, rig.gain], np.log(NOISE[0])
        covariance[meter, meter] = np.square([NOISE[1] * max(strength, 1), GAINS[scaled]])
        for pace, (speed, course, _) in enumerate(PACES if rig.clock else PACES[:1]):
            if rig.clock:
                rates = slice(rig.size, rig.motion.stop)
                covariance[rates, rates] = np.kron(np.diag([1, 3 / course**2]) * speed**2, shape)
            label = np.array([[mounting, pace]])
            parts.append(Mixture(np.array([weight]), mean[None], covariance[None].copy(), label))
    return pruned(Mixture.joined(parts))


def later(rig: Rig, shape: Array, belief: Mixture, ticks: float) -> Mixture:
    """The belief so many ticks on, with a new component at each pace for a jump meanwhile."""
    if (ticks := min(ticks, LONGEST)) <= 0:
        return belief
    jumps, change = -np.expm1(-ticks * np.array([JUMPS, CHANGE]))
    parts = []
    for mounting in np.unique(belief.label[:, 0]):
        family = belief.only(belief.label[:, 0] == mounting)
        whole = family.merged()
        for pace in range(len(PACES)):
            own = family.only(family.label[:, 1] == pace).times(1 - change)
            arrivals = whole.times(change / len(PACES))
            own = Mixture.joined([own, arrivals._replace(label=np.array([[mounting, pace]]))])
            jumped = own.merged().times(jumps)
            jumped.covariance[0, : rig.size, : rig.size] += JUMP**2 * shape
            order = np.argsort(-own.weight, kind="stable")
            kept = Mixture.joined([own.only(order[:1]), own.only(order[1:]).merged()])
            new = Mixture.joined([kept.times(1 - jumps), jumped])
            parts.append(_drifted(rig, shape, new, pace, ticks))
    return Mixture.joined(parts)


def pruned(belief: Mixture) -> Mixture:
    """Without negligible mountings, with weights that sum to 1, and exactly symmetric."""
    covariance = (belief.covariance + belief.covariance.swapaxes(1, 2)) / 2
    belief = belief._replace(covariance=covariance).times(1 / belief.weight.sum())
    mountings = belief.label[:, 0]
    return belief.only(np.bincount(mountings, belief.weight)[mountings] > 1e-9)


def _drifted(rig: Rig, shape: Array, belief: Mixture, pace: int, ticks: float) -> Mixture:
    step, noise = _transition(pace, ticks)
    move, mean, covariance = np.kron(step, np.eye(rig.size)), *map(np.copy, belief[1:3])
    mean[:, rig.motion] = mean[:, rig.motion] @ move.T
    covariance[:, rig.motion] = move @ covariance[:, rig.motion]
    covariance[..., rig.motion] = covariance[..., rig.motion] @ move.T
    covariance[:, rig.motion, rig.motion] += np.kron(noise, shape)
    covariance[:, rig.heights.start, rig.heights.start] += FADING**2 * ticks
    return belief._replace(mean=mean, covariance=covariance)


@lru_cache(256)
def _transition(pace: int, ticks: float) -> tuple[Array, Array]:
    """For place, velocity and acceleration, where the velocity is a Matérn-3/2 process.

    It is Van Loan's exponential over a short time, doubled, since a long one would overflow.
    """
    speed, course, walk = PACES[pace]
    rate, doublings = np.sqrt(3) / course, 8
    flow = np.array([[0, 1, 0], [0, 0, 1], [0, -(rate**2), -2 * rate]])
    push = np.diag([walk**2, 0, 4 * rate**3 * speed**2])
    both = expm(np.block([[-flow, push], [0 * flow, flow.T]]) * ticks / 2**doublings)
    step = both[3:, 3:].T
    noise = step @ both[:3, 3:]
    for _ in range(doublings):
        step, noise = step @ step, noise + step @ noise @ step.T
    return step, noise
