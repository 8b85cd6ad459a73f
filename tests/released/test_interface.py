"""The names, parameters and flags that the released manual shows are still there."""

import inspect
from pkgutil import resolve_name

import pytest

from tests.released.interface import COMMANDS, NAMES, commands


def takes(function, parameters):
    """Whether the shortest and the longest call still work, by position and by name."""
    ordered, _, named = (part.replace(",", " ").split() for part in parameters.partition("*"))
    positional = [name.rstrip("=") for name in ordered]
    signature = inspect.signature(function)
    try:
        signature.bind(**{name: 0 for name in ordered + named if not name.endswith("=")})
        bound = signature.bind(*positional, **{name.rstrip("="): 0 for name in named})
    except TypeError:
        return False
    return all(bound.arguments.get(name) == name for name in positional)


@pytest.mark.parametrize(
    ("function", "fits"),
    [
        (lambda a=1, b=2, c=3, *, d=4: 0, True),
        (lambda b=1, a=2, *, c=3: 0, False),
        (lambda a, b, *, c=3: 0, False),
        (lambda a, b=2: 0, False),
        (lambda a, b=2, *, c=3, d: 0, False),
    ],
)
def test_the_comparison_sees_breaks(function, fits):
    assert takes(function, "a, b=, *, c=") == fits


def test_every_name_takes_the_calls_that_it_took():
    for line in NAMES.read_text("utf-8").splitlines():
        name, called, parameters = line.removesuffix(")").partition("(")
        thing = resolve_name(name)
        assert not called or takes(thing, parameters), line


def test_every_command_has_its_flags():
    now = commands()
    for command, *flags in map(str.split, COMMANDS.read_text("utf-8").splitlines()):
        assert set(flags) <= set(now[command]), command
