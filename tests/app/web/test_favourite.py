"""The favourite while it is out of date or broken, and what can be voted on."""

import json
import threading

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.app.web.browser import button, next_question, press, settings, winner


def test_the_last_favourite_is_not_handed_over_until_it_is_ready(study, serve, visit, monkeypatch):
    page, best, go = visit(serve(study, budget=2)), study._core.best, threading.Event()
    press(page, "1")
    expect(page.locator("#favourite")).to_have_attribute("aria-busy", "false")
    monkeypatch.setattr(study._core, "best", lambda *given: go.wait(60) and best(*given))
    try:
        page.keyboard.press("2")
        expect(page.get_by_text("Updating this with the latest answers")).to_be_visible()
        expect(button(page, "Copy settings")).to_be_disabled()
    finally:
        go.set()
    with page.expect_download() as saved:
        button(page, "Save settings").click()
    assert json.loads(saved.value.path().read_text()) == study.best().params
    expect(page.locator("#updating")).to_be_hidden()


def test_pictures_take_clicks_and_keys_and_a_broken_favourite_is_tried_again(study, serve, visit):
    def render(params):
        if broken and study.observations and params == study.best().params:
            raise OSError("the printer is jammed")
        return Image.new("RGB", (60, 40))

    broken = False
    page = visit(serve(study, render=render, budget=2))
    chosen = [settings(page)[1]]
    press(page, "2")
    chosen.append(settings(page)[0])
    page.get_by_role("heading", level=1).select_text()
    broken = True
    with next_question(page):
        page.get_by_role("img", name="Option A").click()
    assert chosen == [winner(each) for each in study.observations]
    expect(page.locator("#favourite")).to_contain_text("the printer is jammed")
    broken = False
    button(page.locator("#favourite"), "Try again").click()
    expect(page.locator("#favourite img")).to_be_visible()


@pytest.mark.usefixtures("no_favourite")
def test_whole_numbers_and_channels_either_way_round_are_heard(study, serve, visit):
    tone = 0.9 * np.sin(np.arange(4000) / 3)
    whole = (2**15 * tone).astype(int)
    sounds = [whole, whole.astype(np.int32), whole.tolist(), np.stack([tone, tone])]
    decode = """async () => {
        const url = document.querySelector("audio").src.split(",")[1];
        const bytes = Uint8Array.from(atob(url), (letter) => letter.charCodeAt(0));
        const sound = await new OfflineAudioContext(1, 1, 8000).decodeAudioData(bytes.buffer);
        return [sound.duration, Math.max(...sound.getChannelData(0))];
    }"""
    for samples in sounds:
        page = visit(serve(study, render=lambda params, samples=samples: (8000, samples)))
        assert page.evaluate(decode) == pytest.approx([0.5, 0.9], abs=0.01)
