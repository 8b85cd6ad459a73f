import io
import signal
from base64 import b64decode

import httpx
import numpy as np
from PIL import Image

from examples import photo
from tests.app.web.tab import Tab


def test_a_simulated_voter_gets_near_its_taste(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert photo.distance(photo.main(["--simulate", "--seed", "0"])) < 0.25
    assert Image.open("coffee-tuned-1.jpg").size == Image.open(photo.CUP).size


def test_neutral_settings_change_nothing_and_each_knob_does_its_job():
    cup = Image.open(photo.CUP)

    def pixels(exposure=0, contrast=1, saturation=1, warmth=0):
        return np.array(photo.develop(cup, exposure, contrast, saturation, warmth), dtype=float)

    assert np.array_equal(pixels(), cup)
    assert pixels(exposure=1).mean() > pixels().mean()
    assert pixels(contrast=1.5).std() > pixels().std()
    assert not np.ptp(pixels(saturation=0), axis=-1).any()
    assert np.sign((pixels(warmth=0.5) - pixels()).mean((0, 1))).tolist() == [1, 0, -1]


def test_ctrl_c_ends_the_page_and_saves_ones_own_photograph_beside_earlier_ones(
    tmp_path, monkeypatch
):
    shown = []

    def vote_and_interrupt(link):
        try:
            with httpx.Client(timeout=60, trust_env=False) as client:
                tab = Tab(client, link.partition("?")[0])
                shown.append(tab.question()["options"][0])
                tab.answer(["a"])
                shown.append(tab.favourite())
        finally:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("webbrowser.open", vote_and_interrupt)
    Image.new("L", (1000, 10), 90).save("mine.png")
    (tmp_path / "mine-tuned-1.jpg").write_text("earlier")
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    try:
        photo.main(["mine.png", "--votes", "1"])
    finally:
        signal.signal(signal.SIGINT, before)
    assert Image.open("mine-tuned-2.jpg").size == (1000, 10)
    files = (b64decode(each["media"][0]["content"].partition(",")[2]) for each in shown)
    assert [Image.open(io.BytesIO(file)).width for file in files] == [800, 1000]
