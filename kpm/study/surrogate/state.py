"""What the next fit starts from, as the JSON that is stored with each query."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from kpm.models.likelihoods import Readings, Sites
from kpm.study.surrogate.hyperparameters import Values

State = dict[str, Any]


def blank(epoch: int, parameters: Values) -> State:
    fresh = {"fitted": 0, "scaling": [0.0, 0.0], "sites": []}
    return {"epoch": epoch, **fresh, "parameters": parameters}


def usable(stored: State | None, blank: State) -> State:
    """A stored state only saves work. One of another epoch or release's model is passed over."""
    return stored if stored and _layout(stored) == _layout(blank) else blank


def _layout(state: State) -> tuple[Any, ...]:
    sizes = {name: len(values) for name, values in state.get("parameters", {}).items()}
    return state.get("epoch"), set(state), sizes


def pack(sites: Sequence[Sites | None]) -> list[str | None]:
    arrays = (each and torch.stack(each).cpu().numpy().astype("<f8") for each in sites)
    return [None if each is None else base64.b64encode(each.tobytes()).decode() for each in arrays]


def unpack(texts: Sequence[str | None], readings: Sequence[Readings]) -> list[Sites | None]:
    """The stored sites of each set of readings, where they can be those of its first rows."""
    found: list[Sites | None] = [None] * len(readings)
    for i, text in enumerate(texts if len(texts) == len(readings) else ()):
        array = np.frombuffer(base64.b64decode(text or ""), "<f8").reshape(2, -1)
        if 0 < array.shape[1] <= len(readings[i].values):
            found[i] = Sites(*readings[i].values.new_tensor(array))
    return found
