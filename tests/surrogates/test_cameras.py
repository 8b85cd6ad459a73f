"""Cameras as they are: in raw counts, and beside a knob that changes the spot's width."""

from types import SimpleNamespace

import numpy as np
import pytest

import kpm
from examples.benchmarks.lenses import SHAPES, Lenses
from kpm.surrogates.beam.spots import Camera, NoSpot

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


@pytest.mark.parametrize(
    ("gain", "background"), [(4000, 100), (255, 0), (1e-3, 0), (1e-7, 0), (2, 0)]
)
def test_the_gain_and_background_of_an_image_are_learned(gain, background):
    best, truth = aligned(PIXELS, 12, gain, background)
    assert truth > 0.95 and abs(best.mean - truth) < 0.1 > best.std


def test_the_focus_is_found():
    best, truth = aligned(np.dstack([PIXELS, np.zeros((30, 30))]), 20)
    assert truth > 0.95 and abs(best.mean - truth) < 3 * best.std
    assert 1 - truth < 5 * best.regret < 0.2 and not best.note


def test_a_focus_that_has_not_been_moved_is_not_claimed_to_be_right():
    best, truth = aligned(np.dstack([PIXELS, np.zeros((30, 30))]), 1)
    assert best.regret > (1 - truth) / 3 > 0.1


@pytest.mark.parametrize("shape", [*SHAPES][2:])
def test_any_knob_may_change_the_spot(shape):
    beam, rng = Lenses.random(shape, 100), np.random.default_rng(0)
    best = beam.study(0).optimize(lambda query: beam.measure(query, rng), 20, progress=False)
    assert beam.power(best.params) > 0.93 and not best.note
    assert abs(best.mean - beam.power(best.params)) < 3 * best.std


def test_images_alone_tell_the_focus_and_the_map_leaves_it_out():
    beam, rng = Lenses.random("focus", 100), np.random.default_rng(0)
    study = beam.study(0)
    for k3 in np.linspace(-1, 1, 7):
        query = SimpleNamespace(feedback="screen", params={"k1": k3**2 / 4, "k2": 0.1, "k3": k3})
        study.add(query.params, beam.measure(query, rng), feedback="screen")
    assert study.best().params["k3"] == pytest.approx(beam.centre[2], abs=0.15)
    assert study.calibration()["screen"] == pytest.approx(np.eye(3), abs=0.1)


def test_a_third_mirror_makes_up_for_one_that_is_at_its_bound():
    def light(x, place=0.0):
        spot = np.array([x["a"] + x["c"] - 1.3, x["b"] - 0.2]) + place
        return np.exp(-np.square(spot).sum(-1) / 0.03)

    kinds = [kpm.Value(), kpm.Screen(2 * PIXELS @ [[0.5, 0, 0.5], [0, 1, 0]])]
    study, rng = kpm.Study(dict.fromkeys("abc", (-1, 1)), kinds, seed=0), np.random.default_rng(0)
    best = study.optimize(
        lambda q: rng.normal(light(q.params, 2 * PIXELS if q.feedback == "screen" else 0), 0.02),
        15,
        progress=False,
    )
    assert light(best.params) > 0.95


def test_a_meter_in_its_own_units_is_checked_by_an_image_however_dear():
    study = kpm.Study(
        {"x": (-1, 1), "y": (-1, 1)}, [kpm.Value(), kpm.Screen(PIXELS, cost=1e3)], seed=0
    )
    study.add({"x": 0, "y": 0}, 4000 * power(PIXELS) + 100, feedback="screen")
    study.add({"x": 0.2, "y": -0.25}, 1.0, feedback="value")
    assert study.ask().feedback == "screen"


def test_one_slip_of_a_meter_in_its_own_units_is_left_out():
    beam, rng = Lenses.random("raw counts", 100), np.random.default_rng(0)
    best = beam.study(0).optimize(
        lambda query: 1e6 if query.id == 12 else beam.measure(query, rng), 18, progress=False
    )
    assert beam.power(best.params) > 0.95 and abs(best.mean - 1) < 0.1


def spot(centre, height=1.0):
    return height * np.exp(-np.square(PIXELS - centre).sum(-1) / 0.015)


def test_a_side_lobe_beside_light_from_beyond_the_edge_is_no_spot():
    camera, lobe = Camera(PIXELS.reshape(-1, 2)), spot([0.1, 0])
    assert camera.spot(lobe.ravel()).centre == pytest.approx([0.1, 0], abs=1e-3)
    assert camera.spot((lobe + spot([0.72, 0], 2)).ravel()) is NoSpot.GLOW


def test_a_spot_that_is_cut_off_and_not_gaussian_is_placed_within_its_error():
    tails = (1 + np.square(PIXELS - [0.6, 0]).sum(-1) / 0.03) ** -2
    found = Camera(PIXELS.reshape(-1, 2)).spot(tails.ravel())
    assert 0.02 < abs(found.centre[0] - 0.6) < 3 * np.sqrt(found.error[0, 0])


def watched(images):
    space = {"x": (-1, 1), "y": (-1, 1), "time": kpm.Clock()}
    study = kpm.Study(space, [kpm.Value(noise=0.01), kpm.Screen(PIXELS)], seed=0)
    for time, (x, image) in enumerate(images):
        study.add({"x": x, "y": 0, "time": time}, image, feedback="screen")
    return study


def test_a_dim_spot_is_not_taken_for_the_beam_after_a_jump():
    study = watched([(0, spot([0.1, 0])), (0, spot([0.1, 0])), (0.8, spot([-0.3, 0], 0.05))])
    assert study.best(context={"time": 2}).params["x"] == pytest.approx(0.1, abs=0.02)


def test_a_source_that_fades_is_not_taken_for_a_drift():
    study = watched([(0, spot([0.1, 0]))] * 2)
    for time in range(2, 300, 3):
        study.add({"x": 0.1, "y": 0, "time": time}, 1 - time / 2000, feedback="value")
    best = study.best(context={"time": 299})
    assert best.regret < 0.05 and best.mean == pytest.approx(0.85, abs=0.03)
