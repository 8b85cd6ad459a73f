import subprocess
import sys
from xml.etree import ElementTree

import kpm
from tests.conftest import ROOT


def cells(study):
    page = ElementTree.fromstring(study._repr_html_())
    return [[cell.text for cell in row] for row in page.iter("tr")]


def test_the_repr_counts_what_stands():
    study = kpm.Study({"x": (0, 1), "y": (0, 1)}, kpm.Value(), maximize=False, seed=0)
    study.retract(study.add({"x": 0.1, "y": 0.1}, 1).id)
    study.add({"x": 0.5, "y": 0.5}, 2)
    study.fail(study.ask(2)[1])
    assert repr(study) == "<Study: minimise over x, y from value; 1 result, 1 pending, 1 failed>"


def test_the_repr_needs_no_torch():
    code = """import kpm, sys
study = kpm.Study({f"x{i}": (0, 1) for i in range(1000)}, kpm.Gradient())
print(study, "torch" in sys.modules)"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.stdout == "<Study: maximise over 1,000 parameters from gradient; 0 results> False\n"


def test_a_notebook_shows_the_recommendation_in_the_latest_context_as_text():
    space = {"<script>": kpm.Choice(["<b>", "&"]), "t": kpm.Context((0, 24))}
    study = kpm.Study(space, kpm.Value(noise=0.01), seed=0)
    assert cells(study)[1:] == [["<script>", "<b>, &"], ["t (context)", "0 to 24"]]
    study.add({"<script>": "&", "t": 3}, 1)
    study.add({"<script>": "<b>", "t": 4}, 2)
    rows = cells(study)
    assert rows[1:3] == [["<script>", "<b>, &", "<b>", "<b>"], ["t (context)", "0 to 24", "4", "4"]]
    assert rows[4] == ["2", "value", "<script> = <b>, t = 4", "value 2", "–"]


def test_a_notebook_fits_no_large_model(monkeypatch):
    space = {f"x{i}": (0, 1) for i in range(100)}
    study = kpm.Study(space, kpm.Gradient())
    for step in range(6):
        study.add(dict.fromkeys(space, step / 6), [1] * 100)
    monkeypatch.delattr(type(study._core), "_now")
    assert "call best()" in study._repr_html_()
    assert cells(study)[0] == ["parameter", "range"]
    assert cells(study)[-1][:2] == ["2", "gradient"]
