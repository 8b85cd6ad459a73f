"""What an operator would do with a `kpm.problems.Steering` beam, with no model of its power."""

import numpy as np

from kpm.problems.steering import PIXELS

STEP = 0.2
"""How far a knob is moved to see the spot respond: a beam's width."""


def centroid(trial, camera: str, setting: np.ndarray) -> np.ndarray:
    """The spot's place, from a parabola through the logarithms of the bright pixels.

    Unlike a centre of mass, that is right for a spot that is partly out of view.
    """
    image = trial.read(camera, dict(zip(trial.problem.space, setting, strict=True)))
    bright = image > max(0.3 * image.max(), 0.07)
    if bright.sum() < 8:
        return PIXELS.reshape(-1, 2)[image.argmax()]
    (x, y), light = PIXELS[bright].T, image[bright]
    terms = np.column_stack([x**0, x, y, x * x, x * y, y * y]) * light[:, None]
    _, a, b, xx, xy, yy = np.linalg.lstsq(terms, np.log(light) * light)[0]
    return np.linalg.lstsq([[2 * xx, xy], [xy, 2 * yy]], [-a, -b])[0].clip(-1.5, 1.5)


def spots(trial, setting: np.ndarray) -> np.ndarray:
    return np.concatenate([centroid(trial, name, setting) for name in trial.problem.offsets])


def hold(trial, setting: np.ndarray) -> float:
    return trial.read("value", dict(zip(trial.problem.space, setting.clip(-1, 1), strict=True)))


def response_matrix(trial) -> None:
    """Images in the middle and after moving each knob once, and then the centre that they give."""
    knobs = len(trial.problem.space)
    first = spots(trial, np.zeros(knobs))
    response = np.array([spots(trial, step) - first for step in STEP * np.eye(knobs)]) / STEP
    setting = np.linalg.lstsq(response.T, -first)[0]
    while trial.left:
        hold(trial, setting)


def trusting(trial, every: int | None = None, threshold: float = -np.inf) -> None:
    """Centre the spots by the offsets: at first, `every` so many rounds, and if the meter sags."""
    offsets, setting = trial.problem.offsets, np.zeros(len(trial.problem.space))
    turns = np.vstack(
        [
            np.linalg.lstsq(PIXELS.reshape(-1, 2), o.reshape(-1, len(setting)))[0]
            for o in offsets.values()
        ]
    )
    due = True
    while trial.left:
        if due:
            setting, due = setting + spots(trial, setting) @ turns, False
        else:
            due = hold(trial, setting) < threshold or bool(
                every and len(trial.queries) % every == 0
            )
