"""Keeping the BLAS pools of NumPy and SciPy from fighting with torch's while a study computes.

A round makes many small calls to both, and idle threads of one pool spin on the cores that the
other needs. Large solves are torch's, so they still use every core that the user gave it.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import scipy.linalg  # noqa: F401 (its pool must be loaded before the pools are listed)
from threadpoolctl import ThreadpoolController

_lock, _limit, _users = threading.Lock(), ExitStack(), list[None]()


@cache
def _pools() -> ThreadpoolController:
    """The wheels of both name their OpenBLAS so, which tells it from one that torch may use."""
    return ThreadpoolController().select(prefix="libscipy_openblas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is the process's, so the last thread to leave restores what the first found."""
    with _lock:
        if not _users:
            _limit.enter_context(_pools().limit(limits=1))
        _users.append(None)
    try:
        yield
    finally:
        with _lock:
            _users.pop()
            if not _users:
                _limit.close()
