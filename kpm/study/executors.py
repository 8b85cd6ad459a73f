"""What `Study.optimize` needs to know of an executor, found out through its public interface."""

from __future__ import annotations

import os
import platform
import secrets
import threading
import time
from concurrent.futures import Executor, ProcessPoolExecutor
from multiprocessing.reduction import ForkingPickler
from typing import Any

from kpm._checks import count, short
from kpm.study.storage.history import MAX_RECORDS

ROLL_CALL = 0.1
"""The seconds for which a worker holds a task of the roll call, so that the others get one too."""


def slots(executor: Any, workers: int | None, evaluate: Any, budget: int) -> int:
    """How many evaluations to keep running.

    Raises:
        ValueError: If the executor is none, or `evaluate` cannot be sent to it.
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
    return (
        _counted(executor, budget) if workers is None else count("workers", workers, 1, MAX_RECORDS)
    )


def unsent(error: Exception) -> ValueError:
    return ValueError(
        f"evaluate cannot be sent to another process ({error}): define it with def at the top of "
        "a module, or use a ThreadPoolExecutor"
    )


def _counted(executor: Executor, most: int) -> int:
    """No executor tells its size, so ever more tasks call the roll until some worker gets two."""
    present: set[tuple[str, int, int]] = set()
    tasks = 0
    while len(present) >= tasks and tasks < most:
        tasks = min(4 * len(present) + 4, 2 * most)
        calls = [executor.submit(_name, secrets.token_hex()) for _ in range(tasks)]
        present |= {call.result() for call in calls}
    return len(present)


def _name(token: str) -> tuple[str, int, int]:
    """The `token` keeps Dask from taking equal calls for one."""
    time.sleep(ROLL_CALL)
    return platform.node(), os.getpid(), threading.get_ident()
