"""The server, as the page calls it."""

import base64
import io
import mimetypes
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import pytest
import segno
import uvicorn
from matplotlib.figure import Figure
from PIL import Image

import kpm
from kpm.app.web import dispatcher, forms, invitation, media, server
from kpm.app.web.views import Views
from tests.app.web.tab import Tab


@pytest.mark.usefixtures("no_favourite")
def test_each_of_many_simultaneous_votes_counts_once(study, serve, client):
    link = serve(study)
    tabs = [Tab(client, link) for _ in range(4)]
    with ThreadPoolExecutor(12) as pool:
        ids = {question["id"] for question in pool.map(Tab.question, tabs)}
        replies = list(pool.map(lambda tab: tab.answer(["a"]), tabs * 3))
        assert sorted(each.id for each in study.observations) == sorted(ids)
        assert len(ids) == sum(not reply["repeat"] for reply in replies) == 4
        assert len({r["query"] for r in pool.map(lambda tab: tab.call("undo"), tabs[:1] * 3)}) == 1
    assert tabs[0].answer(["a"]) == {"repeat": True, "done": 3}


@pytest.mark.usefixtures("no_favourite")
def test_a_silent_tab_gives_up_its_query_but_not_its_answer(serve, client, monkeypatch):
    study = kpm.Study({"x": (0, 1)}, kpm.Value(), seed=0)
    link = serve(study)
    asleep, awake = Tab(client, link), Tab(client, link)
    number = asleep.question()["id"]
    monkeypatch.setattr(dispatcher, "LEASE", 0)
    assert awake.question()["id"] == number
    awake.answer(["1"])
    asleep.answer(["2"])
    first, second = study.observations
    assert (first.result, second.result, first.params) == (1, 2, second.params)
    asleep.call("undo")
    assert study.observations == [first]


@pytest.mark.usefixtures("no_favourite")
def test_a_vote_shows_the_next_pair_without_waiting_for_the_model(study, serve, client):
    tab = Tab(client, serve(study))
    tab.question()
    tab.answer(["a"])
    tab.question()
    for _ in range(1000):
        if len(study.pending) == 2:
            break
        time.sleep(0.05)
    tab.favourite()
    with study._core._model_lock:
        assert tab.call("answer", entries=[["a"]], next=True)["next"]["id"] == 3
        assert tab.question()["id"] == 3
        assert tab.call("answer", entries=[["a"]], next=True)["next"] is None


@pytest.mark.usefixtures("no_favourite")
def test_a_panel_has_a_pair_ready_for_each_and_never_waits_for_the_model(study, serve, client):
    link = serve(study)
    tabs = [Tab(client, link) for _ in range(3)]
    seen = [[tab.question()["id"]] for tab in tabs]
    while len(study.pending) < 2 * len(tabs):
        time.sleep(0.05)
    tabs[0].answer(["a"])
    tabs[0].favourite()  # by now the last pair is rendered, too
    with study._core._model_lock:
        for _ in range(2):  # then the stock is empty, and they share
            for tab, ids in zip(tabs, seen, strict=True):
                tab.answer(["a"])
                ids.append(tab.question()["id"])
    pairs = [[str(study.history[i - 1].points) for i in ids] for ids in seen]
    assert [len(set(each)) for each in pairs] == [3] * 3
    assert len({each[1] for each in pairs}) == 3
    assert len({i for ids in seen for i in ids}) == 9


def test_a_restart_offers_the_same_query_and_leaves_no_unseen_one(study, serve, client):
    asked_elsewhere = study.ask()
    number = Tab(client, serve(study)).question()["id"]
    serve.close()
    assert [query.id for query in study.pending] == [asked_elsewhere.id, number]
    assert Tab(client, serve(study)).question()["id"] == number


def test_an_answer_for_another_study_is_refused(study, serve, client):
    tab = Tab(client, serve(kpm.Study({"x": (0, 1)}, kpm.Duel())))
    tab.question()
    tab.link = serve(study)
    assert "another study" in tab.answer(["a"])["error"]
    assert not study.observations


@pytest.mark.usefixtures("no_favourite")
def test_a_prepared_pair_is_dropped_when_the_context_or_the_bounds_change(serve, client):
    study, now = kpm.Study({"x": (0, 1), "hour": kpm.Context((0, 24))}, kpm.Duel()), {"hour": 8}
    with pytest.raises(ValueError, match="'hour' is missing"):
        serve(study)
    tab = Tab(client, serve(study, context=lambda: now))
    for change in (lambda: now.update(hour=20), lambda: study.set_bounds({"x": (2, 3)})):
        tab.question()
        tab.answer(["a"])
        tab.favourite()
        change()
        number = tab.question()["id"]
        query = study.history[number - 1]
        assert query.params["hour"] == 20
    assert all(2 <= point["x"] <= 3 for point in query.points)


@pytest.mark.usefixtures("no_favourite")
def test_every_move_on_the_page_obeys_the_largest_step(serve, client):
    study = kpm.Study({"x": (0, 1)}, kpm.Value(), max_step={"x": 0.05}, start={"x": 0.1}, seed=0)
    tab, moves = Tab(client, serve(study)), []
    for turn in range(7):
        number = tab.question()["id"]
        moves.append(study.history[number - 1].params["x"])
        if turn == 3:
            tab.state["query"] = tab.call("undo", query=study.observations[-1].id)["query"]
        else:
            tab.answer([str(moves[-1])])
    assert 0 < abs(np.diff(moves)).max() <= 0.05 + 1e-9


@pytest.mark.usefixtures("no_favourite")
def test_polling_during_an_import_sees_all_of_it_or_none(serve, client, tmp_path):
    study = kpm.Study({"x": kpm.Integer(0, 9)}, kpm.Value(), storage=tmp_path / "s.db")
    tab, writer = Tab(client, serve(study)), kpm.Study.load(tmp_path / "s.db")
    table = pd.DataFrame({"x": np.arange(2000) % 10, "value": np.sin(np.arange(2000))})
    counts = {tab.call("status")["done"]}
    with ThreadPoolExecutor(1) as pool:
        imported = pool.submit(writer.import_table, table)
        while not imported.done():
            counts.add(tab.call("status")["done"])
            time.sleep(0.02)
        imported.result()
    assert counts | {tab.call("status")["done"]} == {0, 2000}


def test_the_best_value_is_shown_in_the_users_units_when_minimising(serve, client):
    study = kpm.Study({"x": (1000, 1000.01)}, kpm.Value(noise=0.01), maximize=False, seed=0)
    for u in np.linspace(0, 1, 9):
        study.add({"x": 1000 + u / 100}, 50 + 10 * (u - 0.3) ** 2)
    favourite = Tab(client, serve(study)).favourite()
    assert float(favourite["rows"][0]["text"]) == pytest.approx(1000.003, abs=5e-4)
    assert float(favourite["figures"]["Expected value"].split()[0]) == pytest.approx(50, abs=0.1)
    assert favourite["sure"] > 0.9


def test_foreign_oversized_and_malformed_requests_are_refused(study, serve, client):
    link = serve(study)
    url, body = f"{link}api/status", {"voter": "0" * 8}
    assert client.post(url, json=body, headers={"Origin": link[:-1]}).status_code == 200
    assert client.post(url, json=body, headers={"Host": "localhost:9"}).status_code == 200
    for header in ({"Host": "a.example"}, {"Origin": "http://a.example"}, {"Origin": "null"}):
        assert client.post(url, json=body, headers=header).status_code == 403
    assert client.post(url, json={**body, "version": "0" * 20_000}).status_code == 413
    assert client.post(url, content=iter([b"{}"])).status_code == 411
    assert "voter" in client.post(url, json={}).json()["error"]
    for path in ("tea.db", "%2e%2e/dispatcher.py", "docs"):
        assert client.get(link + path).status_code == 404
    assert "default-src 'self'" in client.get(link).headers["content-security-policy"]


def test_another_address_needs_its_token(study, serve, client):
    link, token = serve(study, host="127.0.0.2").split("#")
    for given, status in ((token, 200), ("wrong", 401), (None, 401)):
        headers = {"Authorization": f"Bearer {given}"} if given else {}
        reply = client.post(f"{link}api/status", json={"voter": "0" * 8}, headers=headers)
        assert reply.status_code == status
    assert client.get(link, headers={"Host": "a.example"}).status_code == 403
    with pytest.raises(ValueError, match="12 to 200"):
        serve(study, token="")


def test_a_port_in_use_is_named(study, serve):
    port = urlsplit(serve(study)).port
    with pytest.raises(OSError, match=f"port {port}: give another"):
        kpm.serve(study, port=port)


def test_the_code_holds_the_token_and_an_address_that_others_can_reach():
    printed = "http://lab:8000/#twelve-letters"
    for host, link in (
        ("localhost:8000", printed),
        ("bench:80", "http://bench:80/#twelve-letters"),
    ):
        code = segno.make_qr(link).svg_data_uri(border=4, light="white")
        assert invitation.for_page(printed, host) == {"link": link, "code": code}


def test_scripts_are_typed_as_such_whatever_the_system_says(study, serve, client, monkeypatch):
    mimetypes.init()
    for suffix in (".js", ".css", ".html"):
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    link = serve(study)
    for path, kind in (("draw/dom.js", "javascript"), ("page.css", "css"), ("", "html")):
        assert client.get(link + path).headers["content-type"].startswith(f"text/{kind}")


@pytest.mark.parametrize("started", [False, True])
def test_a_server_that_dies_is_reported(study, monkeypatch, started):
    announced = threading.Event()

    def run(self, sockets):
        self.started = started
        if started:
            announced.wait()

    monkeypatch.setattr(uvicorn.Server, "run", run)
    monkeypatch.setattr(server, "_announce", lambda *links: announced.set())
    with pytest.raises(OSError, match="has stopped" if started else "could not start"):
        kpm.serve(study, port=0)
    assert announced.is_set() == started


@pytest.mark.parametrize("encoding", [None, "cp1252", "utf-8"])
def test_serving_needs_no_console_and_draws_the_code_where_it_can(study, monkeypatch, encoding):
    def pause(seconds):
        if seconds == 1:
            raise KeyboardInterrupt
        time.sleep(seconds)

    class Console(io.TextIOWrapper):
        def isatty(self):
            return True

    console = encoding and Console(io.BytesIO(), encoding)
    monkeypatch.setattr(server, "time", SimpleNamespace(sleep=pause))
    monkeypatch.setattr(sys, "stdout", None)
    monkeypatch.setattr(sys, "stderr", console)
    kpm.serve(study, host="127.0.0.2", port=0)
    if console:
        text = console.buffer.getvalue().decode(encoding)
        assert "Open http://127.0.0.2" in text and ("█" in text) == (encoding == "utf-8")


def test_pictures_are_found_beside_the_study_and_nowhere_else(tmp_path):
    def items(name, second):
        table = pd.DataFrame({"file": ["in.png", second]}, index=["one", "two"])
        return kpm.Study(kpm.Items(table, "file"), kpm.Duel(), storage=tmp_path / "s" / name)

    (tmp_path / "s").mkdir()
    for name in ("s/in.png", "in.png", "out.png"):
        Image.new("RGB", (1, 1)).save(tmp_path / name)
    (tmp_path / "s" / "link.png").symlink_to(tmp_path / "out.png")
    for i, path in enumerate(["../out.png", tmp_path / "out.png", "link.png"]):
        with pytest.raises(ValueError, match=r"'two'.* lies outside"):
            Views(items(f"{i}.db", path))
    with pytest.raises(ValueError, match=r"cannot show .*0\.db"):
        Views(items("3.db", "0.db"))
    study = items("4.db", "out.png")
    with pytest.raises(ValueError, match=r"'two'.*out\.png is missing"):
        Views(study)
    options = Views(study, assets=tmp_path).question(study.ask())["options"]
    assert [option["media"][0]["type"] for option in options] == ["image"] * 2


def test_each_kind_of_picture_arrives_as_drawn(tmp_path):
    red = Image.new("RGB", (3, 2), "red")
    red.save(tmp_path / "red.PNG")
    figure = Figure((3, 2), dpi=1, facecolor="red")
    for thing in (red, np.array(red), np.array(red) / 255, figure, tmp_path / "red.PNG"):
        data = base64.b64decode(media.show(thing)["content"].removeprefix("data:image/png;base64,"))
        assert np.array_equal(Image.open(io.BytesIO(data)).convert("RGB"), red)


@pytest.mark.parametrize(
    ("render", "message"),
    [
        (lambda p: None, "must return text"),
        (lambda p: "", "0 bytes"),
        (lambda p: p[0], "KeyError"),
        (lambda p: np.array([[0, 100, 255]]), "must be uint8"),
        (lambda p: (8000, [0.0, np.nan]), "some are NaN"),
        (lambda p: (8000, [3e4, -3e4]), "these reach 30000"),
        (lambda p: (8000, np.zeros((9, 9))), "1 to 8 channels"),
        (lambda p: (8, [0.0, 1.0]), "rate"),
    ],
)
def test_a_fault_in_render_is_reported_on_the_option(study, render, message):
    for option in Views(study, render).question(study.ask())["options"]:
        assert message in option["fault"]


def test_entries_are_parsed_or_refused():
    def kind(feedback):
        return kpm.Study({"x": (0, 1)}, [feedback, kpm.Duel()])._core.definition.schema(
            feedback.name
        )

    value, screen = kind(kpm.Value()), kind(kpm.Screen(np.arange(70)[:, None] / 70, invasive=False))
    assert forms.result(value, [[" −1.5e3 "]]) == -1500
    assert forms.result(kind(kpm.Silent()), []) is None
    assert forms.result(screen, [["[nan" + ", 2" * 69 + "]\r\n"]]) == [None] + [2] * 69
    for which, text, message in (
        (value, "", "at least one reading"),
        (value, "1,500", "no comma"),
        (screen, "1,5;" * 70, "needs 70 numbers"),
    ):
        with pytest.raises(ValueError, match=message):
            forms.result(which, [[text]])
