"""A study stored by a release opens whole, and goes on."""

import json
import math
import shutil

import pytest

import kpm
from tests.released.studies import FOLDER, history, own

FILES = [f"{path.parent.name}/{path.stem}" for path in sorted(FOLDER.glob("*/*.db"))]
CONTEXTS = {"2/camera": {"time": 5}, "2/panel": {"hour": 9}}


def opened(name, folder):
    path = folder / "study.db"
    if not path.exists():
        shutil.copy(FOLDER / f"{name}.db", path)
    return kpm.Study.load(path, **(own() if name.endswith("coded") else {}))


def test_no_file_is_missing():
    assert [name[0] for name in FILES] == ["1"] * 4 + ["2"] * 6


@pytest.mark.parametrize("name", FILES)
def test_it_opens_whole_and_goes_on(name, tmp_path):
    said = json.loads((FOLDER / f"{name}.json").read_text("utf-8"))
    study, fields = opened(name, tmp_path), list(said["history"][0])
    assert history(study, fields) == said["history"]
    if "counted" in said:
        assert [each.id for each in study.observations] == said["counted"]
    assert math.isfinite(study.best(context=CONTEXTS.get(name)).mean)
    query = study.ask(context=CONTEXTS.get(name))
    study.fail(query)
    assert query.id == len(said["history"]) + 1
    assert history(opened(name, tmp_path), fields)[:-1] == said["history"]


def test_a_machine_keeps_its_place_its_step_and_its_bounds(tmp_path):
    study = opened("2/machine", tmp_path)
    assert study.ask().params["x"] == pytest.approx(0.4, abs=0.1 + 1e-9)
    outside = study.export_table().head(1).assign(id=None, x=1.5)
    assert study.import_table(outside) == kpm.Imported(done=1, outside=0)
