"""Every example in a public docstring runs in an empty folder, given `kpm`, `np` and `torch`."""

import doctest
import inspect
from importlib import import_module

import matplotlib.pyplot as plt
import numpy as np
import pytest
import torch

import kpm
from tests.released.interface import MODULES


def examples():
    """Those of the public modules, of their names, and of all that a class has or inherits."""
    globs = {"kpm": kpm, "np": np, "torch": torch}
    for module in map(import_module, MODULES):
        yield from doctest.DocTestFinder(recurse=False).find(module, globs=globs)
        for thing in (getattr(module, name) for name in module.__all__):
            for owner in thing.__mro__ if inspect.isclass(thing) else [thing]:
                if callable(owner) and owner.__module__.startswith("kpm"):
                    name = f"{owner.__module__}.{owner.__qualname__}"
                    yield from doctest.DocTestFinder().find(owner, name, globs=globs)


EXAMPLES = {test.name: test for test in examples() if test.examples}


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example_prints_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags, report = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE, []
    runner = doctest.DocTestRunner(verbose=False, optionflags=flags)
    result = runner.run(EXAMPLES[name], out=report.append)
    plt.close("all")
    assert not result.failed, "".join(report)
