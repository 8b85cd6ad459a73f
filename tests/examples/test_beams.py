import numpy as np
import pytest

from examples.benchmarks import beams
from examples.benchmarks.lenses import PIXELS, Lenses
from kpm.problems import Bench


def test_two_images_align_the_bench():
    beams.recentre(trial := beams.BenchTrial(Bench((0.2, -0.1)), 3, seed=0), screens=2)
    assert trial.regret[-1] < 0.05


@pytest.mark.parametrize("shape", ["focus", "raw counts"])
def test_two_images_and_a_scan_find_the_focus(shape):
    beams.scanning(trial := beams.BenchTrial(Lenses.random(shape, 0), 8, seed=0))
    assert trial.regret[-1] < 0.03


def test_a_lens_keeps_the_light_and_a_pixel_shows_the_power_at_its_offset():
    beam = Lenses(np.zeros(3))
    sharp, blurred = (beam.image({"k1": 0, "k2": 0, "k3": k3}) for k3 in (0, 0.5))
    assert blurred.sum() == pytest.approx(sharp.sum(), rel=1e-3) and blurred.max() < 0.6
    k1, k2 = PIXELS[20, 27]
    assert blurred[20, 27] == pytest.approx(beam.power({"k1": k1, "k2": k2, "k3": 0.5}))
