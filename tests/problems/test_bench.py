from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from kpm.problems import Bench, bench

BENCH = Bench((0.3, -0.2), rotation=1.0)


def query(feedback, x=0.3, y=-0.2):
    return SimpleNamespace(feedback=feedback, params={"x": x, "y": y})


def test_the_focus_is_the_fourier_transform_of_the_pupil():
    x = np.linspace(-0.6, 0.6, 201)
    u, v = np.meshgrid(x / 0.6, x / 0.6)
    r2 = u**2 + v**2
    phase = 0.3 * 6**0.5 * (u**2 - v**2) + 0.4 * 8**0.5 * (3 * r2 - 2) * u
    pupil = (r2 <= 1) * np.exp(-0.36 * r2 - 1j * phase)
    waves = np.exp(-2j * np.pi / (633e-6 * 500) * np.outer(0.0125 * np.arange(-80, 81), x))
    expected = np.abs(waves @ pupil @ waves.T) ** 2
    computed = bench.focus()[0][240:401, 240:401]
    # LightPipes measures a Zernike term's angle from the negative x axis.
    np.testing.assert_allclose(
        computed / computed.max(), expected[:, ::-1] / expected.max(), atol=0.03
    )


def test_power_peaks_at_the_centre_and_has_a_side_lobe():
    grid = np.linspace(-1, 1, 41)
    assert BENCH.power(BENCH.best_params()) == pytest.approx(1)
    assert max(BENCH.power({"x": x, "y": y}) for x, y in product(grid, grid)) <= 1 + 1e-9
    cut = np.array([Bench((0, 0)).power({"x": x, "y": 0}) for x in np.linspace(-0.6, 0.6, 61)])
    peaks = np.sort(cut[1:-1][(cut[1:-1] > cut[:-2]) & (cut[1:-1] > cut[2:])])
    assert 0.05 < peaks[-2] < 0.1


def test_the_camera_agrees_with_the_meter_but_misplaces_the_beam_by_a_tenth():
    image, params = BENCH.image({"x": 0.2, "y": -0.1}), {"x": 0.2, "y": -0.1}
    on_pinhole = np.linalg.norm(Bench.offsets, axis=-1) < 0.075
    assert image[on_pinhole].mean() == pytest.approx(BENCH.power(params), abs=0.01)
    brightest = Bench.offsets.reshape(-1, 2)[BENCH.image({"x": -0.1, "y": 0.2}).argmax()]
    np.testing.assert_allclose(brightest, [0.4 * 1.1, -0.4 * 0.9], atol=0.015)


def test_noise_grows_with_the_signal_and_the_camera_earns_nothing():
    rng = np.random.default_rng(0)
    bright, dark = (
        np.std([BENCH.measure(query("value", x), rng) for _ in range(200)]) for x in (0.3, -1)
    )
    assert (bright, dark) == pytest.approx((0.051, 0.01), rel=0.2)
    assert BENCH.reward(query("screen")) == 0 < BENCH.reward(query("value"))


def test_a_drifting_beam_leaves_the_pinhole():
    drifting = Bench.random(0, drift=0.02)
    start, later = drifting.best_params(0), drifting.best_params(1)
    assert np.hypot(*(later[name] - start[name] for name in "xy")) == pytest.approx(0.02, rel=0.01)
    assert drifting.power(start | {"time": 15}) < 0.15
    assert drifting.power(drifting.best_params(15) | {"time": 15}) == pytest.approx(1)


def test_one_image_is_100_rows_and_finds_the_beam():
    study, image = BENCH.study(seed=0), query("screen", 0.1, 0)
    study.add(image.params, BENCH.measure(image, np.random.default_rng(0)), feedback="screen")
    assert sum(len(readings.values) for readings in study.model.readings) == 100
    assert BENCH.power(study.best().params) > 0.85


def test_a_beam_out_of_reach_is_refused():
    with pytest.raises(ValueError, match="within 1"):
        Bench((0.9, 0.9))
