"""The favourite gives way to quick voters, on a clock that the tests move."""

from itertools import pairwise
from types import SimpleNamespace

import pytest

from kpm.app.web import throttle
from kpm.app.web.views import Views
from tests.app.web.tab import Tab


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(throttle, "monotonic", lambda: clock.now)
    return clock


def updates(clock, pauses):
    """The pauses in which an update of a second starts. The next question waits for its end."""
    timing, started = throttle.RefreshThrottle(), []
    for i, pause in enumerate(pauses):
        timing.shown()
        start = end = clock.now
        if timing.allows_update():
            started.append(i)
            with timing.updating():
                end = clock.now = start + 1
        clock.now = start + pause
        timing.answered()
        clock.now = max(clock.now, end)
    return started


def test_a_voter_who_thinks_sees_every_update(clock):
    assert updates(clock, [2] * 6) == [*range(6)]


@pytest.mark.parametrize("pause", [0.125, 0.25, 0.75])
def test_a_quick_voter_waits_for_few_updates_but_gets_some(clock, pause):
    """Updates take at most a tenth as long as the voting, and come as soon as that allows."""
    started = updates(clock, [pause] * 300)
    voting = [(later - earlier - 1) * pause for earlier, later in pairwise(started)]
    assert started[0] == 0 and len(started) > 2
    assert all(10 <= seconds < 10 + pause for seconds in voting)


def test_the_update_comes_once_a_quick_voter_pauses(clock, study, serve, client, monkeypatch):
    favourite, seen = Views.favourite, []

    def slow(views, context):
        clock.now += 1
        seen.append(len(study.observations))
        return favourite(views, context)

    monkeypatch.setattr(Views, "favourite", slow)
    tab = Tab(client, serve(study))
    tab.favourite()
    for _ in range(4):
        tab.question()
        tab.answer(["a"])
    assert not tab.call("status")["fresh"]
    clock.now += 1
    assert tab.favourite()["rows"] and seen == [0, 4]
