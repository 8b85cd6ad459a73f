import gc
import json
import os
import signal
from pathlib import Path

import pytest

# Small problems run fastest on one thread, and subprocesses inherit the setting.
os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["MPLBACKEND"] = "Agg"

# A shell starts background jobs with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

gc.set_threshold(50_000)  # the default of 700 spends a fortieth of the suite on collections

ROOT = Path(__file__).parent.parent


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk through all that the libraries have loaded


def reference(name):
    """The values in tests/reference/NAME.json."""
    return json.loads((ROOT / "tests" / "reference" / f"{name}.json").read_text())


@pytest.fixture(autouse=True)
def single_precision_by_default():
    """Importing Xopt makes float64 torch's default, which would hide a missing dtype."""
    import torch  # only now, after the number of threads is set

    torch.set_default_dtype(torch.float32)


@pytest.fixture
def survey(tmp_path, monkeypatch):
    """The path of a table like the car survey's, in which 80 simulated people pick by a logit."""
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(0)
    cars = rng.integers(0, 36, (80 * 15, 3, 4))
    picks = (cars @ [-0.1, 0.05, -0.03, 0] + rng.gumbel(size=cars.shape[:2])).argmax(1)
    question, option = np.divmod(np.arange(cars.size // 4), 3)
    columns = {"id": question // 15, "obsnum": question, "choice": 1 * (picks[question] == option)}
    columns |= zip(["price", "range", "cost", "colour"], 15 + cars.reshape(-1, 4).T, strict=True)
    pd.DataFrame(columns | {"weights": 1}).to_csv(path := tmp_path / "cars.csv", index=False)
    monkeypatch.setenv("KPM_CARS", str(path))
    return path
