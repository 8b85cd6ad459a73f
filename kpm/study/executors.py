"""What `Study.optimize` needs to know of an executor."""

from __future__ import annotations

from concurrent.futures import Executor, ProcessPoolExecutor
from multiprocessing.reduction import ForkingPickler
from typing import Any

from kpm._checks import count, short
from kpm.study.storage.history import MAX_RECORDS


def slots(executor: Any, workers: int | None, evaluate: Any) -> int:
    """How many evaluations to keep running.

    Raises:
        ValueError: If the executor is none or of unknown size, or `evaluate` cannot be sent to it.
    """
    if executor is None:
        if workers not in (None, 1):
            raise ValueError(f"workers={workers} needs executor=, such as a ThreadPoolExecutor")
        return 1
    if not isinstance(executor, Executor):
        raise ValueError(
            "executor must be a concurrent.futures.Executor (for Dask, client.get_executor()), "
            f"not {short(executor)}"
        )
    if isinstance(executor, ProcessPoolExecutor):
        try:
            ForkingPickler.dumps(evaluate)
        except Exception as error:
            raise unsent(error) from error
    return _size(executor) if workers is None else count("workers", workers, 1, MAX_RECORDS)


def unsent(error: Exception) -> ValueError:
    return ValueError(
        f"evaluate cannot be sent to another process ({error}): define it with def at the top of "
        "a module, or use a ThreadPoolExecutor"
    )


def _size(executor: Executor) -> int:
    """The standard pools keep their size, and Dask's executor keeps its client."""
    if isinstance(size := getattr(executor, "_max_workers", None), int):
        return size
    if nthreads := getattr(getattr(executor, "_client", None), "nthreads", None):
        return max(sum(nthreads().values()), 1)  # an adaptive cluster starts with none
    raise ValueError(
        f"a {type(executor).__name__} does not tell its size: "
        "give workers=, the number of queries to run at a time"
    )
