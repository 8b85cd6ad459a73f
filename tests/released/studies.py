"""Studies as users run them, stored by a release.

At a release, `python -m tests.released.studies` writes them to studies/FORMAT/, each with the
history that this release gave. Files that are there never change.
"""

import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from gpytorch.kernels import MaternKernel, ScaleKernel

import kpm
from kpm.app.cli import main
from tests.study.helpers import BOX, Slope, answer, hill

FOLDER = Path(__file__).with_name("studies")
FIELDS = "id feedback params other gap information probability reason result status note"
FIELDS += " points voter shown noise readings"


def own():
    """What the study `coded` is given again when it is opened."""
    kernel = ScaleKernel(MaternKernel())
    return {"feedback": Slope(), "kernel": kernel, "constraints": lambda p: p["x"] < 0.9}


def machine(path):
    """Limits, a largest step, a correction, a move, new bounds and a new parameter."""
    limits = [kpm.Limit("loss", high=1, safe=True), kpm.Limit("heat", 0, 9, 0.1, True)]
    study = kpm.Study(
        BOX, kpm.Gradient(with_value=True), max_step={"x": 0.1}, start={"x": 0.2, "y": 0.5},
        constraints=[*limits, kpm.Linear({"x": 1, "y": 1}, upper=1.8)], seed=1, storage=path,
    )  # fmt: skip
    for _ in range(4):
        x = (query := study.ask()).params["x"]
        readings = {"loss": x / 2, "heat": (4 + x, [1, 0])}
        study.tell(query, (hill(query.params), answer(query)), readings=readings)
    assert not main(
        ["tell", str(path), "2", "[-0.1, [0.1, null]]", "--reading", "loss=0.2", "--replace"]
    )
    study.fail(study.ask(), "no beam")
    study.retract(study.ask())
    study.set_bounds({"x": (0, 2)})
    study.ask()
    study.add_parameter("z", (10, 40), 21)
    study.set_position({"x": 0.4, "y": 0.5, "z": 21})
    return study


def panel(path):
    """Items, voters, picks, ranks and duels, and a context."""
    teas = pd.DataFrame({"smoke": [0, 1, 9, 2], "leaf": list("gbbg")}, index=list("wxyz"))
    space = {
        "tea": kpm.Items(teas),
        "milk": kpm.Choice([True, False]),
        "hour": kpm.Context((0, 24)),
    }
    study = kpm.Study(
        space, [kpm.Pick(3), kpm.Rank(3), kpm.Duel()], goal="best", seed=2, storage=path
    )
    points = [{"tea": tea, "milk": tea == "x", "hour": 9} for tea in "wxy"]
    study.add(points, 1, feedback="pick", voter="Zoë", shown=[2, 0, 1])
    study.add(points, [1, 2], feedback="rank", voter="bo")
    study.add(points, "tie", feedback="pick")
    study.retract(study.add(points[:2], "a", feedback="duel", voter="bo"))
    study.add(points[1:], "a", feedback="duel", voter="bo", shown=[1, 0])
    study.ask(2, context={"hour": 16}, voter="cy")
    return study


def camera(path):
    """A camera whose mounting is learned, and a clock."""
    rng = np.random.default_rng(0)
    pixels = np.stack(np.meshgrid(*[np.linspace(-1, 1, 12)] * 2, indexing="ij"), -1)
    space = {"k1": (-1, 1), "k2": (-1, 1), "time": kpm.Clock()}
    study = kpm.Study(space, [kpm.Value(), kpm.Screen(pixels, calibration=1)], seed=3, storage=path)
    image = np.exp(-8 * ((pixels - 0.2) ** 2).sum(-1)).round(2)
    study.add({"k1": 0, "k2": 0, "time": 0}, image, feedback="screen")
    for time in (1, 2, 3):
        study.add({"k1": 0.2, "k2": 0.2, "time": time}, rng.normal(1, 0.02), feedback="value")
    study.ask(context={"time": 4})
    return study


def local(path):
    """A local search with a prior, by a run that was cut short."""
    study = kpm.Study(
        BOX, kpm.Value(noise=0), goal="local", maximize=False, start={"x": 0.5, "y": 0.5},
        prior=lambda params: -hill(params), seed=4, storage=path,
    )  # fmt: skip
    study.optimize(lambda query: -hill(query.params), 5, progress=False)
    with suppress(ValueError):
        study.optimize(lambda query: [1, 2], 1, progress=False)
    return study


def varied(path):
    """Every other parameter and kind, a policy, and an import."""
    space = {
        "rate": kpm.Real(1e-3, 1, log=True),
        "phase": kpm.Real(0, 360, periodic=True),
        "dose": kpm.Real(0, 2, step=0.25),
        "layers": kpm.Integer(1, 5),
        "held": (7, 7),
    }
    kinds = [kpm.Value(cost=2), kpm.Gradient(["rate"]), kpm.Hessian(), kpm.Silent()]
    study = kpm.Study(space, kinds, policy=kpm.IDS(information="full"), seed=5, storage=path)
    at = {"rate": 0.01, "phase": 350, "dose": 0.5, "layers": 2, "held": 7}
    study.add(at, 1.5, feedback="value", noise=0.2)
    study.add(at, [3.0], feedback="gradient")
    study.add(at, -np.eye(4), feedback="hessian")
    study.add(at, feedback="silent")
    rows = {"layers": [3, 4, 5], "value": [2, None, None], "status": ["done", "failed", "pending"]}
    study.import_table(pd.DataFrame(at | rows), feedback="value")
    return study


def coded(path):
    """The user's own kind, kernel and constraint, a stencil, and a screen of many pixels."""
    given, offsets = own(), np.zeros((10_001, 2))
    offsets[:5000, 0] = 0.25
    kinds = [given.pop("feedback"), kpm.Value(), kpm.Screen(offsets, bins=4, cost=1e6)]
    study = kpm.Study(
        BOX, kinds, objective=kpm.Stencil([[0, 0], [0, 0.1]], [1, 2]), downtime=-1, fit=False,
        policy=kpm.UCB(), seed=6, storage=path, **given,
    )  # fmt: skip
    study.add({"x": 0.2, "y": 0.5}, 0.01, feedback="slope")
    study.add({"x": 0.4, "y": 0.5}, 0.5, feedback="value")
    return study


def history(study, fields=None):
    names = fields or FIELDS.split()
    return [{name: getattr(record, name) for name in names} for record in study.history]


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        for make in (machine, panel, camera, local, varied, coded):
            study = make(path := Path(scratch, f"{make.__name__}.db"))
            with closing(sqlite3.connect(path)) as db:
                folder = FOLDER / str(db.execute("PRAGMA user_version").fetchone()[0])
            folder.mkdir(parents=True, exist_ok=True)
            with (folder / path.name).open("xb") as copy:
                copy.write(path.read_bytes())
            said = {"history": history(study), "counted": [o.id for o in study.observations]}
            (folder / path.name).with_suffix(".json").write_text(json.dumps(said) + "\n", "utf-8")
