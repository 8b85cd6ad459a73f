"""A study stored by a release opens whole, recommends much the same, and goes on."""

import json
import shutil

import pytest

import kpm
from tests.released.studies import FOLDER, history

FILES = [f"{path.parent.name}/{path.name}" for path in sorted(FOLDER.glob("*/*.db"))]


def test_the_first_release_left_four():
    assert FILES[:4] == ["1/duels.db", "1/items.db", "1/laser.db", "1/mixed.db"]


@pytest.mark.parametrize("name", FILES)
def test_it_opens_whole_and_goes_on(name, tmp_path):
    said = json.loads((FOLDER / name).with_suffix(".json").read_text("utf-8"))
    study = kpm.Study.load(path := shutil.copy(FOLDER / name, tmp_path))
    assert history(study) == said["history"]
    assert study.best().params == pytest.approx(said["best"], abs=0.1)
    query = study.ask()
    study.fail(query)
    assert query.id == len(said["history"]) + 1
    assert history(kpm.Study.load(path))[:-1] == said["history"]
