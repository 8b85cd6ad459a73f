"""Pasted blocks, corrections, doubts and contexts, as the page calls for them."""

import numpy as np
import pytest

import kpm
from kpm.app.web import forms
from kpm.app.web.measuring import blocks
from tests.app.web.tab import Tab


def screen(offsets):
    study = kpm.Study({"x": (0, 1), "y": (0, 1)}, kpm.Screen(offsets, invasive=False))
    return study._core.definition


def grid(height, width):
    return np.stack(np.meshgrid(np.arange(width) / 100, np.arange(height) / 70), axis=-1)


def sheet(block):
    return "".join("\t".join(map(str, row)) + "\r\n" for row in block)


@pytest.mark.parametrize(
    ("text", "shape", "cells"),
    [
        ("\t1,500\n3\t4\n", (2, 2), "|1,500|3|4"),
        ("1\t2\n\t\n", (2, 2), "1|2||"),
        ("1;;3\n4;5,5;6\n\n\n", (2, 3), "1||3|4|5,5|6"),
        ('1,,3\n4,"5,500",255\n', (2, 3), "1||3|4|5,500|255"),
        ("1, 2\n3, 1,500", (2, 2), "1|2|3|1,500"),
        (" 1  2\n3 1,500", (2, 2), "1|2|3|1,500"),
        ("[[1. 2.]\n [3.\n  nan]]", (2, 2), "1.|2.|3.|nan"),
        ("\n1,500\n\n", (3,), "|1,500|"),
        ("1 2 3 4", (2, 2), "1|2|3|4"),
    ],
)
def test_each_pasted_cell_keeps_its_place(text, shape, cells):
    assert blocks.cells("screen", text, shape) == cells.split("|")


@pytest.mark.parametrize(
    ("text", "shape", "message"),
    [
        ("1,500\n2,500", (2, 2), "needs 2 rows of 2, not 2 rows of 1"),
        ("1 500\n2 500", (4,), "needs 4 numbers"),
        ("1,5\n\n2", (4,), "needs 4 numbers"),
        ("1 2 3\n4 6", (2, 3), "row 2 has 2 cells"),
        ("[[1, 2], [3, 4], [5, 6]]", (2, 3), "transposed"),
        ("\n1\n2\n3\n", (3,), "needs 3 numbers"),
        ("", (3,), "needs 3 numbers"),
    ],
)
def test_a_block_that_could_be_misread_is_refused(text, shape, message):
    with pytest.raises(ValueError, match=message):
        blocks.cells("screen", text, shape)


@pytest.mark.parametrize("flat", [False, True])
def test_a_large_screen_takes_its_own_shape_only_and_comes_back_filled(flat):
    definition = screen(grid(8, 12).reshape(-1, 2) if flat else grid(8, 12))
    kind = definition.schema(None)
    assert forms.describe(kind, kind.fields[0], definition)["about"] == (
        "The rows run from y +0 to y +0.1. The columns run from x +0 to x +0.11."
    )
    image = (np.arange(96).reshape(8, 12) / 7).astype(object)
    with pytest.raises(ValueError, match=r"8 rows of 12, not 12 rows of 8\. It looks transposed"):
        forms.result(kind, [[sheet(image.T)]])
    image[1, 2:4] = "", "1,500"
    with pytest.raises(ValueError, match="row 2, column 4: '1,500' is not a number"):
        forms.result(kind, [[sheet(image)]])
    image[1, 3] = 1500
    result = forms.result(kind, [[sheet(image)]])
    assert np.ravel(result)[13:16].tolist() == [13 / 7, None, 1500]
    assert forms.result(kind, forms.filled(kind, result)) == result
    assert forms.brief(kind, result) == "screen from 0 to 1500"


def test_boxes_are_laid_out_as_the_offsets_are():
    def described(offsets):
        kind = (definition := screen(offsets)).schema(None)
        return forms.describe(kind, kind.fields[0], definition)

    turned = grid(2, 3).reshape(-1, 2) @ [[0.8, 0.6], [-0.6, 0.8]]
    assert described(turned)["columns"] == ["x +0", "x +0.008", "x +0.016"]
    assert described(grid(1, 3)[0])["boxes"] == ["x +0", "x +0.01", "x +0.02"]
    assert described([(0, 0), (0.1, 0), (0, 0.1), (-0.1, 0)])["boxes"] == ["1", "2", "3", "4"]


def listed(tab, **more):
    return tab.call("readings", **more)["readings"][::-1]


@pytest.mark.usefixtures("no_favourite")
def test_any_reading_is_corrected_once_and_keeps_its_place(serve, client):
    study = kpm.Study({"x": (0, 1)}, kpm.Value(), seed=0)
    for i in range(11):
        study.add({"x": i / 10}, 7993 if i == 3 else i)
    tab = Tab(client, serve(study))
    tab.question()
    tab.call("answer", action="fail")
    assert len(listed(tab)) == 10
    assert tab.call("reading", query=4)["entries"] == [["7993"], [""]]
    assert "not a number" in tab.call("answer", action="correct", query=4, entries=[["x"]])["error"]
    for number, text, repeat in ((4, "7.9", False), (4, "7.9", True), (12, "-1", False)):
        reply = tab.call("answer", action="correct", query=number, entries=[[text]], edit="ab" * 4)
        assert reply["repeat"] == repeat
    tab.call("answer", action="correct", query=listed(tab, count=20)[3]["id"], entries=[["3"]])
    results = [each["result"] for each in listed(tab, count=20)]
    assert results == [f"value {i}" for i in [*range(11), -1]]
    assert tab.call("undo")["entries"] == [["-1"], [""]]
    assert sorted((o.params["x"], o.result) for o in study.observations) == [
        (i / 10, i) for i in range(11)
    ]


@pytest.mark.usefixtures("no_favourite")
def test_a_correction_does_not_move_the_machine(serve, client):
    study = kpm.Study({"x": (0, 1)}, kpm.Value(), max_step={"x": 0.05}, seed=0)
    for x in (0.1, 0.9):
        study.add({"x": x}, x)
    tab, moves = Tab(client, serve(study)), [0.9]
    tab.state["study"] = tab.call("status")["study"]
    for turn in range(3):
        if turn == 0:
            tab.call("answer", action="correct", query=1, entries=[["0.2"]])
        number = tab.question()["id"]
        moves.append(study.history[number - 1].params["x"])
        if turn == 1:
            tab.call("answer", action="correct", query=listed(tab)[0]["id"], entries=[["0.3"]])
        tab.answer(["1"])
    assert abs(np.diff(moves)).max() <= 0.05 + 1e-9
    assert len(listed(tab)) == 5


@pytest.mark.usefixtures("no_favourite")
def test_a_wild_number_waits_for_a_yes_but_not_for_a_broken_model(serve, client, monkeypatch):
    study = kpm.Study({"x": (0, 1)}, kpm.Value(), seed=0)
    monkeypatch.setattr("kpm.study.inspection.surprise", lambda *told: f"{1 / told[2]} is odd.")
    tab = Tab(client, serve(study))
    tab.question()
    doubt = tab.call("answer", entries=[["2"]], check=True)["doubt"]
    assert doubt["text"] == "0.5 is odd." and not study.observations
    tab.call("answer", entries=[["2"]], check=True, **doubt["replies"][0][1])
    assert tab.call("answer", entries=[["2"]], check=True)["repeat"]
    assert "doubt" in tab.call("answer", action="correct", entries=[["4"]], check=True)
    tab.call("answer", action="correct", entries=[["0"]], check=True)
    assert [each.result for each in study.observations] == [0]


@pytest.mark.parametrize(("more", "hour"), [({}, 8.5), ({"under": "asked"}, 8)])
@pytest.mark.usefixtures("no_favourite")
def test_after_a_restart_no_reading_is_stored_under_a_stale_context(serve, client, more, hour):
    study = kpm.Study({"x": (0, 1), "hour": kpm.Context((0, 24))}, kpm.Value(), seed=0)
    tab = Tab(client, serve(study, context=lambda: {"hour": 8}))
    number = tab.question()["id"]
    serve.close()
    tab.link = serve(study, context=lambda: {"hour": 8.5})
    assert tab.call("status")["outdated"] == number
    assert "context has changed" in tab.call("answer", entries=[["1"]], check=True)["doubt"]["text"]
    tab.call("answer", entries=[["1"]], **more)
    (reading,) = study.observations
    assert reading.params == {**study.history[0].params, "hour": hour}
    assert not study.pending


def test_the_context_is_changed_on_the_page_until_the_program_changes_it(serve, client):
    space = {"x": (0, 1), "hour": kpm.Context((0, 24)), "oil": kpm.Context(kpm.Choice([5, "old"]))}
    study, now = kpm.Study(space, kpm.Value(), seed=0), {"hour": 8.0, "oil": "old"}

    def drifting():
        now["hour"] += 1e-6
        return now

    study.add({"x": 0.5, **now}, 1)
    tab = Tab(client, serve(study, context=drifting))
    tab.question()
    assert tab.call("status")["outdated"] is None
    for values in ({"oil": "5", "hour": "1,5"}, {"x": "0"}):
        assert "error" in tab.call("context", values=values)
    assert tab.favourite()["context"].endswith("oil = old")
    tab.call("context", values={"hour": "20", "oil": "5"})
    assert tab.favourite()["context"] == "hour = 20, oil = 5"
    now["hour"] = 12
    hour, oil = tab.call("status")["context"]
    assert hour["text"].startswith("12") and (oil["text"], oil["options"]) == ("5", ["5", "old"])
