"""Cameras as they are: in raw counts, and beside a knob that changes the spot's width."""

import numpy as np
import pytest

import kpm

SIDE = np.linspace(-0.6, 0.6, 30)
PIXELS = np.stack(np.meshgrid(SIDE, SIDE, indexing="ij"), -1)


def power(x):
    z = x - [0.2, -0.25, 0.5][: x.shape[-1]]
    blur = 1 + 3 * np.square(z[..., 2:]).sum(-1)
    return np.exp(-np.square(z[..., :2]).sum(-1) / (0.015 * blur)) / blur


def aligned(offsets, rounds, gain=1.0, background=0.0):
    names, rng = "xyz"[: offsets.shape[-1]], np.random.default_rng(0)
    kinds, start = [kpm.Value(), kpm.Screen(offsets)], dict.fromkeys(names, 0)
    study = kpm.Study(dict.fromkeys(names, (-1, 1)), kinds, start=start, seed=0)

    def read(query):
        x = np.array([*query.params.values()])
        if query.feedback == "value":
            return rng.normal(power(x), 0.02)
        return gain * rng.normal(power(x + offsets), 0.02) + background

    best = study.optimize(read, rounds, progress=False)
    return best, power(np.array([*best.params.values()]))


@pytest.mark.parametrize(("gain", "background"), [(4000, 100), (255, 0), (1e-3, 0)])
def test_the_gain_and_background_of_an_image_are_learned(gain, background):
    best, truth = aligned(PIXELS, 12, gain, background)
    assert truth > 0.95 and abs(best.mean - truth) < 0.1 > best.std


def test_the_focus_is_found():
    best, truth = aligned(np.dstack([PIXELS, np.zeros((30, 30))]), 30)
    assert truth > 0.95 and abs(best.mean - truth) < 3 * best.std
