"""The wall time from a click on the voting page to the next pair being painted, in Chromium."""

import os
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

import kpm
from examples import photo
from examples.benchmarks.harness import Result, Suite
from kpm.app.web.server import serving
from kpm.app.web.views import Views
from kpm.study.internal import core_of

DUELS, CLICKS, PAUSE = 40, 10, 3
"""The votes that a study starts with, the clicks that are timed, and the seconds of thought."""
CHROMIUM = os.environ.get("CHROMIUM", "/usr/bin/chromium")

# The page ignores an answer that comes faster than a person's. Each look at this clock finds it
# `window.haste` ms further on. `window.clock` is the true one.
HASTE = """{
    window.clock = performance.now.bind(performance);
    window.haste = 1000;
    let now = 0;
    performance.now = () => (now += window.haste);
}"""

# The other voters of a panel make the page's calls, but draw nothing. They share one more tab.
PANEL = """async ([others, pause]) => {
    const sleep = ms => new Promise(resolve => setTimeout(resolve, ms));
    const vote = async i => {
        const tab = {voter: (i + 1).toString(16).padStart(8, "0"), name: `voter ${i + 1}`};
        const call = async (path, body) => (await fetch(`/api/${path}`, {
            method: "POST",
            headers: {"Content-Type": "application/json"},
            body: JSON.stringify({...tab, ...body}),
        })).json();
        let version;
        const poll = async () => ({version} = await call("status", {version}));
        await sleep(pause * i / others);
        setInterval(poll, 2000);
        for (let next; ; ) {
            const {study, id} = next ?? await call("question");
            Object.assign(tab, {study, query: id});
            await Promise.all([poll(), sleep(pause * (0.5 + Math.random()))]);
            ({next} = await call("answer", {entries: [[await window.prefer(id)]], next: true}));
        }
    };
    for (let i = 0; i < others; i++) vote(i);
}"""

# A task queued from an animation frame runs once that frame is painted.
CLICK = """side => new Promise(resolve => {
    const question = document.getElementById("question"), start = clock();
    new MutationObserver((_, observer) => {
        observer.disconnect();
        const arrived = clock() - start;
        requestAnimationFrame(() => setTimeout(() => resolve([clock() - start, arrived])));
    }).observe(question, {childList: true});
    question.querySelector(`[data-answer=${side}] .choose`).click();
})"""


def measure(browser, render, duels, clicks, pause, voters):
    """The waits of one of the simulated `voters`, and the share of votes that are on new pairs.

    For each click they are the milliseconds until the next pair is painted, and until it arrives.
    The study is stored, and starts with `duels` votes.
    """
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "study.db")
        study = kpm.Study(photo.SPACE, kpm.Duel(), goal="best", seed=0, storage=file)
        photo.simulate(study, duels, seed=0)

        def prefer(number):
            with core_of(study).history.current() as history:
                query = history.find(number)
            return "a" if photo.distance(query.params) < photo.distance(query.other) else "b"

        with (
            serving(study, Views(study, render), key="key") as link,
            browser.new_page() as page,
            browser.new_page() as panel,
        ):
            page.add_init_script(HASTE)
            page.goto(f"{link}?host=key")
            page.wait_for_selector("#favourite", timeout=120_000)
            panel.expose_function("prefer", prefer)
            panel.goto(f"{link}page.css")
            panel.evaluate(PANEL, [voters - 1, 1000 * pause])
            times = []
            for _ in range(clicks):
                page.wait_for_timeout(1000 * pause)
                page.wait_for_selector('#question[aria-busy="false"]')
                side = prefer(int(page.get_attribute("#question", "data-id")))
                times.append(page.evaluate(CLICK, side))
        votes = study.observations[duels:]
        assert len(votes) == clicks or voters > 1
    return times, len({str(vote.points) for vote in votes}) / len(votes)


def play(photographs: bool, problem: str, seed: int) -> Result:
    cup, voters = Image.open(photo.CUP).convert("RGB"), int(problem.removeprefix("panel of "))
    render = (lambda params: photo.develop(cup, **params)) if photographs else None
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        times, new = measure(browser, render, DUELS, CLICKS, PAUSE, voters)
    painted, arrived = np.transpose(times)
    waits = {"median ms": np.median(painted), "worst ms": painted.max()}
    return waits | {"arrival ms": np.median(arrived), "new pairs": new}


OPTIONS, PANELS = {"tables": False, "photographs": True}, ["panel of 1", "panel of 20"]
SUITES = {"page-latency": Suite(play, OPTIONS, PANELS, range(3), optional=["photographs"])}
