"""A program written against the last release keeps working."""

import json

import pytest

from tests.released import interface

RELEASED = json.loads(interface.FILE.read_text("utf-8"))
COMMON = {"name", "cost", "invasive", "noise"}  # what `**common` stood for


def breaks(old, new):
    """Why some call that `old` parameters take would fail or differ with `new` ones."""
    positional = [[p for p in each if "POSITIONAL" in p] for each in (old, new)]
    for before, now in zip(*positional, strict=False):
        if now != before and now.partition("=")[0] != before:
            yield f"{before} became {now}"
    yield from (f"{p} is gone" for p in positional[0][len(positional[1]) :])
    for p in old:
        if p == "common VAR_KEYWORD":
            if p not in new and not {each.split()[0] for each in new} >= COMMON:
                yield "the common arguments are gone"
        elif p not in positional[0] and p not in new and not p.startswith("_"):
            yield f"{p} is gone"
    yield from (f"{p} is required" for p in new if p not in old and "=" not in p and "VAR" not in p)


@pytest.mark.parametrize(
    ("new", "count"),
    [
        ("a POSITIONAL_OR_KEYWORD=1|c POSITIONAL_OR_KEYWORD=0|b KEYWORD_ONLY=2", 0),
        ("a POSITIONAL_OR_KEYWORD|b KEYWORD_ONLY=3", 1),
        ("a POSITIONAL_OR_KEYWORD|b KEYWORD_ONLY=2|c KEYWORD_ONLY", 1),
        ("c POSITIONAL_OR_KEYWORD=0|a POSITIONAL_OR_KEYWORD=1|b KEYWORD_ONLY=2", 1),
    ],
)
def test_the_comparison_sees_breaks(new, count):
    old = ["a POSITIONAL_OR_KEYWORD", "b KEYWORD_ONLY=2"]
    assert len(list(breaks(old, new.split("|")))) == count


def test_every_released_name_takes_the_calls_that_it_took():
    now = interface.names()
    assert not RELEASED["names"].keys() - now.keys()
    faults = {
        name: list(breaks(old or [], now[name] or [])) for name, old in RELEASED["names"].items()
    }
    assert not {name: fault for name, fault in faults.items() if fault}


def test_every_released_command_flag_and_route_is_there():
    now = interface.commands()
    for command, flags in RELEASED["commands"].items():
        assert set(flags) <= set(now[command]), command
    assert set(RELEASED["routes"]["paths"]) <= set(interface.routes())
