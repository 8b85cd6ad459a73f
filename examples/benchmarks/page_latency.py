"""Time from a click on the voting page to the next pair being painted, in Chromium.

python -m examples.benchmarks.page_latency
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

import kpm
from examples import photo
from kpm.app.web.server import serving
from kpm.app.web.views import Views

CHROMIUM = os.environ.get("CHROMIUM", "/usr/bin/chromium")

# A task queued from an animation frame runs once that frame is painted.
CLICK = """side => new Promise(resolve => {
    const question = document.getElementById("question"), start = performance.now();
    new MutationObserver((_, observer) => {
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
    }).observe(question, {childList: true});
    question.querySelector(`[data-answer=${side}] button`).click();
})"""


def measure(browser, render, duels, clicks, pause):
    """Milliseconds for each click of a simulated voter, on a stored study that has `duels`."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "study.db")
        study = kpm.Study(photo.SPACE, kpm.Duel(), goal="best", seed=0, storage=file)
        photo.simulate(study, duels, seed=0)
        with serving(study, Views(study, render)) as link, browser.new_page() as page:
            page.goto(link)
            page.wait_for_selector("#favourite", timeout=120_000)
            times = []
            for _ in range(clicks):
                page.wait_for_timeout(1000 * pause)
                query = study.history[int(page.get_attribute("#question", "data-id")) - 1]
                side = "a" if photo.distance(query.params) < photo.distance(query.other) else "b"
                times.append(page.evaluate(CLICK, side))
        assert len(study.observations) == duels + clicks
    return times


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--duels", type=int, default=100)
    parser.add_argument("--clicks", type=int, default=30)
    parser.add_argument(
        "--pauses", type=float, nargs="+", default=[1, 0], help="seconds of thought"
    )
    options = parser.parse_args(arguments)
    cup = Image.open(photo.CUP).convert("RGB")
    renders = {"tables": None, "photographs": lambda params: photo.develop(cup, **params)}
    print("options      pause s  median ms  90% ms  worst ms")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        for name, render in renders.items():
            for pause in options.pauses:
                times = measure(browser, render, options.duels, options.clicks, pause)
                median, most, worst = np.percentile(times, [50, 90, 100])
                print(f"{name:12} {pause:7g} {median:10.0f} {most:7.0f} {worst:9.0f}", flush=True)


if __name__ == "__main__":
    main()
