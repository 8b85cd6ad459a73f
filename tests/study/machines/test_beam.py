"""Calibration and drift, against simulated beams whose truth is known."""

import numpy as np
import pytest

import kpm
from kpm.problems import Steering
from kpm.problems.steering import PIXELS
from kpm.study import summary
from kpm.surrogates.beam.beam import Beam
from kpm.surrogates.beam.mixture import Mixture, nodes
from kpm.surrogates.beam.spots import Camera, NoSpot

BOX = {"k1": (-1, 1), "k2": (-1, 1)}
FLIP, SWAP = np.diag([1.0, -1.0]), np.array([[0, 1.3], [0.7, 0]])
FLAT = PIXELS.reshape(-1, 2)


def play(study, beam, rounds, measure=None, time=None):
    rng, lost = np.random.default_rng(0), []
    for step in range(rounds):
        query = study.ask(context=time and {"time": time(step)})
        study.tell(query, (measure or beam.measure)(query, rng))
        lost.append(1 - beam.reward(query))
    return np.array(lost)


def screens(study):
    return [each.id for each in study.observations if each.feedback != "value"]


def test_a_spot_is_placed_within_its_error_and_other_images_are_told_apart():
    rng, camera = np.random.default_rng(0), Camera(FLAT)

    def spot(*centre):
        return np.exp(-np.square((FLAT - centre) / [0.1, 0.2]).sum(1) / 2)

    image = rng.normal(5 + 3 * spot(0.3, -0.5), 0.1)
    image[::7] = np.nan
    found = camera.spot(image)
    assert (np.abs(found.centre - [0.3, -0.5]) < 3 * np.sqrt(found.error.diagonal())).all()
    assert np.sqrt(found.shape.diagonal()) == pytest.approx([0.1, 0.2], rel=0.05)
    assert (found.height, found.floor) == pytest.approx((3, 5), rel=0.05)
    noise = rng.normal(0, 0.02, (4, len(FLAT)))
    noise[0, 99] = 1  # a hot pixel
    assert {camera.spot(each) for each in [*noise, 0 * image]} == {NoSpot.BLANK}
    assert camera.spot(spot(0.5, 0) + spot(-0.5, 0) + noise[1]) is NoSpot.OTHER


def test_nodes_agree_with_the_kalman_update_on_a_gaussian_likelihood():
    root = np.random.default_rng(0).normal(size=(3, 3))
    prior = Mixture(np.ones(1), np.ones((1, 3)), (root @ root.T)[None], np.zeros((1, 2)))
    rows, z = np.array([[1.0, 2.0, 0.0]]), nodes(1)
    mean, scale = prior.along(rows)
    likelihood = np.exp(-((mean + scale[0] * z.T - 2) ** 2) / 2) / np.sqrt(2 * np.pi)
    exact = prior.given(rows, np.array([2.0]), np.eye(1))
    for ours, theirs in zip(prior.reweighed(rows, z[None], likelihood, 0.0), exact, strict=True):
        assert ours == pytest.approx(theirs, abs=0.03)


def test_a_map_is_called_unsettled_until_each_knob_has_moved(caplog):
    beam = Steering((0.2, -0.1), SWAP)
    study = beam.study(0, calibration=1)
    for k1, k2, settled in [(0, 0, False), (0.4, 0, False), (0, 0.4, True)]:
        caplog.clear()
        study.add(params := {"k1": k1, "k2": k2}, beam.image(params), feedback="screen")
        assert np.allclose(study.calibration()["screen"], SWAP, atol=0.1) == settled
        for text in (caplog.text, summary.mountings(study._core)):
            assert ("is not settled" not in text) == settled


@pytest.mark.parametrize("turn", [FLIP, SWAP])
def test_an_unknown_mounting_is_learned_from_a_few_images(turn):
    beam = Steering((0.4, -0.3), turn)
    study = beam.study(0, calibration=1)
    assert play(study, beam, 7)[-2:].max() < 0.2 and 2 <= len(screens(study)) <= 4
    for params in ({"k1": 0.8, "k2": 0}, {"k1": 0, "k2": 0.2}):
        study.add(params, beam.image(params), feedback="screen")
    assert study.calibration()["screen"] == pytest.approx(turn, abs=0.06)
    best = study.best()
    assert abs(best.mean - beam.power(best.params)) < 3 * best.std < 0.3 and not best.note
    assert study.predict(best.params).mean[0] == pytest.approx(best.mean)


def test_the_map_is_in_the_users_units_and_a_dip_is_found_when_minimising():
    beam, units = Steering((0.2, -0.1), SWAP), np.array([1000.0, 1.0])
    kinds = [kpm.Value(), kpm.Screen(PIXELS * units, calibration=1)]
    study = kpm.Study({"k1": (-1e3, 1e3), "k2": (-1, 1)}, kinds, maximize=False, downtime=7)
    for k1, k2 in [(0, 0), (0.3, 0), (0, 0.3)]:
        image = 7 - 50 * beam.image({"k1": k1, "k2": k2})
        study.add({"k1": 1000 * k1, "k2": k2}, image, feedback="screen")
    true = PIXELS @ SWAP * units
    assert (PIXELS * units @ study.calibration()["screen"] - true) / units == pytest.approx(
        0, abs=0.03
    )
    best = study.best()
    assert list(best.params.values()) / units == pytest.approx([0.2, -0.1], abs=0.02)
    assert best.mean == pytest.approx(-43, abs=3)


def test_a_flip_that_nobody_expected_is_named_and_overcome():
    beam = Steering((0.4, -0.4), FLIP)
    study = beam.study(0)
    play(study, beam, 12)
    assert "contradict the offsets of 'screen'" in study.best().note
    assert beam.power(study.best().params) > 0.9


def test_under_the_gaussian_process_a_contradiction_is_named_and_widens_the_doubt():
    beam, grid = Steering((0.4, -0.4), FLIP), PIXELS[::4, ::4].reshape(-1, 2)
    for turn, named in ((np.eye(2), False), (FLIP, True)):
        study, rng = kpm.Study(BOX, [kpm.Value(), kpm.Screen(grid)]), np.random.default_rng(0)
        image = Steering(beam.centre, turn).image({"k1": 0, "k2": 0})[::4, ::4].ravel()
        study.add({"k1": 0, "k2": 0}, rng.normal(image, 0.02), feedback="screen")
        for params in [study.best().params] * 3:
            study.add(params, rng.normal(beam.power(params), 0.02), feedback="value")
        best = study.best()
        assert ("'value' contradicts 'screen'" in best.note) == named
        assert abs(best.mean - beam.power(best.params)) < 3 * best.std or not named


def test_four_knobs_take_an_image_from_each_camera():
    beam = Steering.random(0, knobs=4, mounted=True)
    study = beam.study(0)
    assert play(study, beam, 6).sum() < 3.5
    assert {each.feedback for each in study.observations} == {"value", "near", "far"}


def test_screens_that_miss_are_reported_and_move_on():
    study = kpm.Study(BOX, [kpm.Value(), kpm.Screen(PIXELS / 3)], seed=0)
    play(study, Steering((0, 0)), 2, lambda query, rng: rng.normal(0, 0.02, (40, 40)))
    assert "Every screen so far has missed the beam" in study.best().note
    first, second = (list(each.params.values()) for each in study.observations)
    assert np.hypot(*np.subtract(first, second)) > 0.3


def test_two_spots_are_left_to_the_gaussian_process():
    study, here = Steering((0, 0)).study(0, calibration=0.3), {"k1": 0, "k2": 0}
    image = Steering((0.5, 0.5)).image(here) + 0.8 * Steering((-0.5, -0.5)).image(here)
    study.add(here, image, feedback="screen")
    best = study.best()
    assert "not those of one spot" in best.note
    assert best.params == pytest.approx({"k1": 0.5, "k2": 0.5}, abs=0.1)


def test_a_jump_is_noticed_from_the_meter():
    beam = Steering((0.1, 0.2), jumps={12: np.array([0.4, 0])})
    study = beam.study(0)
    lost = play(study, beam, 20, time=float)
    assert lost[12] > 0.5 and lost[16:].max() < 0.2
    assert [number for number in screens(study) if number > 8] in ([14], [15])
    before, after = (study.best(context={"time": time}).params["k1"] for time in (10, 19))
    assert (before, after) == pytest.approx((0.1, 0.5), abs=0.05)
    assert study.best(context={"time": 1e6}).note


def test_the_unit_of_time_and_reopening_change_no_query(tmp_path):
    beam, asked = Steering((0.1, 0.2), jumps={1e12: np.ones(2)}), []
    for time, path in ((float, None), (lambda step: 1.7e9 + 60 * step, tmp_path / "s.db")):
        study = beam.study(0, storage=path)
        play(study, beam, 5, time=time)
        query = (kpm.Study.load(path) if path else study).ask(context={"time": time(5)})
        asked.append([query.feedback, query.params["k1"], query.params["k2"]])
    assert asked[0] == pytest.approx(asked[1], abs=1e-6)


def test_a_reopened_study_fits_no_image_again_and_replays_only_to_tell_the_past(
    tmp_path, monkeypatch
):
    beam = Steering((0.1, 0.2), jumps={12: np.array([0.4, 0])})
    play(study := beam.study(0, storage=tmp_path / "s.db"), beam, 18, time=float)
    points = [{"k1": 0.1, "k2": 0.2, "time": time} for time in (18, 10)]
    expected, taken, take = [study.predict(each).mean for each in points], [], Beam.after_value
    monkeypatch.delattr(Camera, "spot")
    monkeypatch.setattr(Beam, "after_value", lambda *told: taken.append(1) or take(*told))
    reopened = kpm.Study.load(tmp_path / "s.db")
    assert reopened.predict(points[0]).mean == expected[0] < 0.3 and len(taken) == 1
    assert reopened.predict(points[1]).mean == expected[1] > 0.9


def test_without_a_screen_old_results_fade():
    study = kpm.Study({"x": (0, 1), "time": kpm.Clock()}, kpm.Gradient(), seed=0)
    for step in range(48):
        x, time = step % 4 / 3, 1.7e9 + 3600 * step
        study.add({"x": x, "time": time}, [0.2 + 0.0125 * step - x])
    assert study.best(context={"time": time}).params["x"] == pytest.approx(0.7875, abs=0.06)
    with pytest.raises(ValueError, match="unknown numeric parameter 'time'"):
        study.set_bounds({"time": (0, 1)})


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        (BOX, {"fit": False}, "own model"),
        (BOX, {"objective": kpm.Stencil([[0, 0.1]])}, "no Stencil"),
        (BOX | {"hour": kpm.Context((0, 24))}, {}, "no context but a Clock"),
        (BOX | {"a": kpm.Clock(), "b": kpm.Clock()}, {}, "one Clock at most"),
        (BOX, {"offsets": 0 * PIXELS}, "offsets move a parameter"),
        (dict.fromkeys("abcdefg", (0, 1)), {"offsets": PIXELS @ np.eye(2, 7)}, "but 4 at most"),
        (BOX, {"calibration": 30}, "0.3 for 30%"),
    ],
)
def test_what_cannot_be_calibrated_is_refused(space, options, message):
    screen = {"offsets": PIXELS, "calibration": 0.3}
    screen |= {name: options.pop(name) for name in screen.keys() & options.keys()}
    with pytest.raises(ValueError, match=message):
        kpm.Study(space, [kpm.Value(), kpm.Screen(**screen)], **options)


def test_a_beam_is_followed_only_as_far_as_a_limit_allows():
    beam, rng = Steering((0.4, 0.0)), np.random.default_rng(0)
    study = beam.study(0, constraints=kpm.Limit("loss", high=0.25, noise=0.005))
    for _ in range(10):
        query = study.ask()
        study.tell(query, beam.measure(query, rng), readings={"loss": query.params["k1"]})
    assert 0.1 < study.best().params["k1"] <= 0.25
