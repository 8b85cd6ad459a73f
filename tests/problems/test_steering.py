import numpy as np
import pytest

from examples.benchmarks import beams as procedures
from examples.benchmarks.beams import BenchTrial
from kpm.problems import Steering


def test_a_pixel_shows_the_power_at_its_true_offset():
    beam = Steering.random(1)
    for pixel in [
        (12, 20),
        (25, 9),
        np.unravel_index(beam.image({"k1": 0, "k2": 0}).argmax(), (40, 40)),
    ]:
        k1, k2 = beam.offsets["screen"][pixel] @ beam.map
        assert beam.image({"k1": 0, "k2": 0})[pixel] == pytest.approx(
            beam.power({"k1": k1, "k2": k2})
        )


@pytest.mark.parametrize(("knobs", "images"), [(2, 3), (4, 10)])
def test_a_response_matrix_loses_only_its_images(knobs, images):
    procedures.response_matrix(trial := BenchTrial(Steering.random(0, knobs), 12, 0))
    assert sum(trial.regret) == pytest.approx(images, abs=0.1)
