"""Small studies from told results, so that no picture depends on which queries a policy picks."""

from functools import cache

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import kpm

BOX = {"x": (0, 10), "y": (100, 300)}
AT = {"x": 2.0, "y": 150.0}


def axes():
    return Figure().subplots()


def drawn(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def texts(ax):
    return [text.get_text() for text in ax.texts]


def filled(study, result, count=12, feedback=None):
    """Add `result(*settings)` at random settings."""
    space, rng = study._core.definition.space, np.random.default_rng(0)
    points = study._core.definition.schema(feedback).feedback.points
    for _ in range(count):
        codes = np.hstack([p._draw(rng.random(points)) for p in space.parameters.values()])
        a, *b = space.decode(codes, {})
        study.add(a, result(a, *b), other=b[0] if b else None, feedback=feedback)
    return study


def hill(p):
    return 50 - (p["x"] - 6) ** 2 - ((p["y"] - 220) / 40) ** 2


def vote(a, b):
    return "a" if hill(a) > hill(b) else "b"


@cache
def awkward():
    """Every type of parameter, minimised, under names that mean something to HTML or TeX."""
    things = pd.DataFrame({"size": [1, 2, 3], "same": 1}, index=["</td>", "$5 or $\\6", "色"])
    space = {
        "<script>": kpm.Real(1e-4, 1, log=True),
        "$a_b$": kpm.Integer(1, 5),
        "_mode": kpm.Choice(["$^$", 2.5, "a\x00b"]),
        "thing": kpm.Items(things),
        "hour": kpm.Context((0, 24)),
    }

    def loss(p):
        return (np.log10(p["<script>"]) + 2) ** 2 + p["$a_b$"] + p["hour"] / 12

    study = kpm.Study(space, kpm.Value(name="_$v^$"), maximize=False, seed=0)
    context = {"hour": 6}
    study.fail(filled(study, loss, 20).ask(context=context), "<img src=x>")
    study.ask(context=context)
    return study
