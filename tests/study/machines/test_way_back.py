"""Faults, Ctrl-C and moves by hand, on a machine that notes where it is sent."""

from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor

import pytest

import kpm
from kpm.study.executors import slots


class Interlock(Exception):
    pass


def limited(**options):
    return kpm.Study({"x": (0, 1)}, kpm.Value(), max_step={"x": 0.1}, seed=0, **options)


def failing(visits, number, error):
    def measure(query):
        visits.append(query.params)
        if query.id == number:
            raise error
        return query.params["x"]

    return measure


@pytest.mark.parametrize("error", [Interlock, KeyboardInterrupt])
def test_a_fatal_error_or_ctrl_c_stops_at_once_and_goes_back(error, caplog):
    study, visits = limited(start={"x": 0.5}), []
    with pytest.raises(error):
        study.optimize(failing(visits, 3, error), 9, restore=visits.append, fatal=Interlock)
    assert len(visits) == 4 and visits[3] == visits[1]
    assert f"restored to x = {visits[1]['x']:.7g}" in caplog.text
    assert study.history[2].status == ("failed" if error is Interlock else "pending")
    study.optimize(failing(visits, 0, error), 1)
    assert abs(visits[4]["x"] - visits[3]["x"]) <= 0.1


def test_a_run_goes_back_after_each_fault_and_before_any_result_to_the_start():
    visits = []
    limited(start={"x": 0.5}).optimize(failing(visits, 1, OSError), 2, restore=visits.append)
    assert len(visits) == 3 and visits[1] == {"x": 0.5}


def test_ctrl_c_says_where_the_knobs_were_left(caplog):
    visits = []
    with pytest.raises(KeyboardInterrupt):
        limited().optimize(failing(visits, 2, KeyboardInterrupt), 9)
    assert f"last sent to x = {visits[-1]['x']:.7g}" in caplog.text


def test_a_restore_that_fails_is_raised_and_claims_nothing(caplog):
    with pytest.raises(ZeroDivisionError):
        limited().optimize(failing([], 2, OSError), 9, restore=lambda params: 1 / 0)
    assert "restore did not finish" in caplog.text and "restored to" not in caplog.text


def test_the_step_counts_from_a_move_by_hand_whatever_is_told_later(tmp_path):
    study = limited(start={"x": 0.1}, storage=tmp_path / "s.db")
    first = study.ask()
    study.set_position({"x": 0.9})
    second = kpm.Study.load(tmp_path / "s.db").ask()
    assert second.params["x"] >= 0.8
    study.retract(second)
    study.set_position({"x": 0.9})
    study.tell(first, 1.0)
    assert study.ask().params["x"] >= 0.8
    with pytest.raises(ValueError, match="unknown parameter 'y'"):
        study.set_position({"y": 0.9})
    study.set_position({"x": 0.9})
    study.add_parameter("y", (0, 1), 0.5)
    assert study.ask().params["x"] >= 0.8


def test_a_function_that_cannot_be_pickled_stores_nothing():
    study = limited()
    with ProcessPoolExecutor(1) as pool, pytest.raises(ValueError, match="cannot be sent"):
        study.optimize(lambda query: 0.0, 3, executor=pool)
    assert not study.history


def test_an_executor_that_does_not_tell_its_size_needs_workers():
    with ThreadPoolExecutor(6) as pool:
        opaque = type("Opaque", (Executor,), {"submit": staticmethod(pool.submit)})()
        assert (slots(pool, None, print), slots(opaque, 3, print)) == (6, 3)
        with pytest.raises(ValueError, match="give workers="):
            limited().optimize(print, 1, executor=opaque)


def test_fatal_takes_classes():
    with pytest.raises(ValueError, match="fatal must be classes"):
        limited().optimize(print, 1, fatal=Interlock())


def test_a_setting_that_passed_a_limit_is_not_gone_back_to():
    study, visits = limited(constraints=kpm.Limit("loss", high=1)), []
    for x, loss in ((0.4, 0.5), (0.5, 2.0)):
        study.add({"x": x}, x, readings={"loss": loss})
    with pytest.raises(Interlock):
        study.optimize(failing([], 3, Interlock), 1, restore=visits.append, fatal=Interlock)
    assert visits == [{"x": 0.4}]
