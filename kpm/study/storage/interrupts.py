"""Ctrl-C around a write: held while it could do harm, and let through while the write waits."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class _Hold:
    """A handler of SIGINT that keeps the first press from `handler`."""

    def __init__(self, handler: Callable[[int, Any], Any]) -> None:
        self.handler, self.pressed = handler, False

    def __call__(self, number: int, frame: Any) -> None:
        self.pressed = not self.pressed
        if not self.pressed:
            self.handler(number, frame)


def _handler() -> Any:
    """That of SIGINT, or None in a thread that signals never reach."""
    is_main = threading.current_thread() is threading.main_thread()
    return signal.getsignal(signal.SIGINT) if is_main else None


@contextmanager
def ctrl_c_deferred() -> Iterator[None]:
    """Hold one Ctrl-C until the outermost such block ends. A second acts at once.

    An interrupt at the edge of a `with` skips its exit. A lock would then stay held, or later
    results would join a transaction that nobody commits.
    """
    if isinstance(handler := _handler(), _Hold) or not callable(handler):
        yield
        return
    signal.signal(signal.SIGINT, hold := _Hold(handler))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if hold.pressed:
        signal.raise_signal(signal.SIGINT)


def release_ctrl_c() -> None:
    """Let a Ctrl-C that is being held act now."""
    if isinstance(hold := _handler(), _Hold) and hold.pressed:
        hold(signal.SIGINT, None)
