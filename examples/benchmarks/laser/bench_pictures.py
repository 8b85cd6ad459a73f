"""The figures of realistic_laser.py. `results` holds each method's runs by its title."""

from types import SimpleNamespace

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from kpm.problems import Bench


def still(bench: Bench, results: dict[str, list[dict]]) -> Figure:
    """A camera image of the aligned beam, and each method's mean loss."""
    figure = Figure(figsize=(10.5, 3.8), layout="constrained")
    camera, losses = figure.subplots(1, 2, width_ratios=[1, 1.4])
    query = SimpleNamespace(feedback="screen", params=bench.best_params())
    image = bench.measure(query, np.random.default_rng(0)).clip(0)
    camera.imshow(
        image.T, norm=PowerNorm(0.6), cmap="inferno", origin="lower", extent=[-0.6, 0.6] * 2
    )
    camera.set(title="One camera image", xlabel="mm", ylabel="mm")
    for title, runs in results.items():
        loss = np.cumsum([run["loss"] for run in runs], axis=1).mean(0)
        style = {"lw": 2.5} if title.startswith("kpm") else {"lw": 1.2, "ls": "--"}
        losses.plot(np.arange(1, len(loss) + 1), loss, label=title, **style)
    losses.set(title="Output lost so far", xlabel="round", yscale="log")
    losses.set_yticks([1, 2, 5, 10, 20], labels=["1", "2", "5", "10", "20"])
    figure.legend(loc="outside right center", fontsize=8, frameon=False)
    return figure


def drifting(bench: Bench, results: dict[str, list[dict]]) -> Figure:
    """The first run of the first method: where it steered, what it earned, and when it looked."""
    figure = Figure(figsize=(9, 4.6), layout="constrained")
    angles, power = figure.subplots(2, sharex=True)
    title, (run, *_) = next(iter(results.items()))
    times, queries = np.arange(len(run["loss"])), run["queries"]
    screen = np.array([query["feedback"] == "screen" for query in queries])
    for name, colour in zip(Bench.space, ["C0", "C1"], strict=True):
        best = [bench.best_params(time)[name] for time in times]
        angles.plot(times, best, colour, lw=1, label=f"best {name}")
        angles.plot(times, [q[name] for q in queries], f"{colour}.", label=f"chosen {name}")
    power.plot(times[~screen], 1 - np.array(run["loss"])[~screen], "k.", label="power")
    for axes in (angles, power):
        across = {"transform": axes.get_xaxis_transform(), "color": "C2", "alpha": 0.4, "lw": 4}
        axes.vlines(times[screen], 0, 1, label="camera" if axes is power else None, **across)
    angles.set(title=f"{title} on a drifting beam, seed {run['seed']}", ylabel="mirror (mrad)")
    power.set(xlabel="round", ylabel="transmitted power", ylim=(0, 1.05))
    figure.legend(loc="outside right center", frameon=False)
    return figure
