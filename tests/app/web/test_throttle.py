"""The favourite gives way to quick voters, on a clock that the tests move."""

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


def test_a_quick_voter_waits_for_few_updates_but_gets_some(clock):
    assert updates(clock, [0.25] * 100) == [0, 41, 82]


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
