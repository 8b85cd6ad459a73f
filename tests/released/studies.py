"""Studies as users run them, stored by a release.

At a release, `python -m tests.released.studies` writes them to studies/FORMAT/, each with what that
release said of it. Files that are there never change.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import kpm
from tests.conftest import ROOT
from tests.study.helpers import BOX, answer, play

FOLDER = Path(__file__).with_name("studies")
FIELDS = "id feedback params other gap information probability reason result status note"


def duels(path):
    study = kpm.Study(BOX, kpm.Duel(), seed=1, storage=path)
    play(study, 30)
    return study


def items(path):
    table = pd.read_csv(ROOT / "examples" / "data" / "candy-data.csv", index_col=0).iloc[:12]
    liking = table.pop("winpercent")
    study = kpm.Study(kpm.Items(table), kpm.Duel(), seed=2, storage=path)
    play(study, 40, lambda q: "ab"[int(liking[q.params["item"]] < liking[q.other["item"]])])
    return study


def laser(path):
    beam, rng = kpm.problems.Laser.random(3), np.random.default_rng(3)
    study = beam.study(3, storage=path)
    play(study, 15, lambda query: beam.measure(query, rng))
    return study


def mixed(path):
    study = kpm.Study(BOX, [kpm.Value(), kpm.Gradient(cost=2), kpm.Duel()], seed=4, storage=path)
    play(study, 10, answer)
    study.add({"x": 0.2, "y": 0.5}, "a", other={"x": 0.9, "y": 0.1}, feedback="duel")
    study.retract(study.add({"x": 0.9, "y": 0.9}, 99, feedback="value"))
    study.import_table(pd.DataFrame({"x": [0.5], "y": [0.5], "value": [-0.05]}))
    study.fail(study.ask(), "no beam")
    study.ask()
    return study


def history(study):
    return [{name: getattr(record, name) for name in FIELDS.split()} for record in study.history]


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        for make in (duels, items, laser, mixed):
            study = make(path := Path(scratch, f"{make.__name__}.db"))
            with closing(sqlite3.connect(path)) as db:
                folder = FOLDER / str(db.execute("PRAGMA user_version").fetchone()[0])
            folder.mkdir(parents=True, exist_ok=True)
            with (folder / path.name).open("xb") as copy:
                copy.write(path.read_bytes())
            said = {"best": study.best().params, "history": history(study)}
            (folder / path.name).with_suffix(".json").write_text(json.dumps(said) + "\n", "utf-8")
