"""When to update the favourite, which holds up the next query while it is being found."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

PATIENCE = 10
"""While answers come quickly, an update is put off for this many times the last one's duration."""


class RefreshThrottle:
    """Compares the time that people take to answer with the time that an update takes."""

    def __init__(self) -> None:
        self._shown = self._updated = -math.inf
        self._thought, self._took = math.inf, 0.0

    def shown(self) -> None:
        self._shown = monotonic()

    def answered(self) -> None:
        self._thought = monotonic() - self._shown

    @contextmanager
    def updating(self) -> Iterator[None]:
        start = monotonic()
        yield
        self._updated = monotonic()
        self._took = self._updated - start

    def allows_update(self) -> bool:
        """Whether one would fit in this pause or the last, or has been put off long enough."""
        since_shown, since_update = monotonic() - self._shown, monotonic() - self._updated
        pause = max(self._thought, min(since_shown, since_update))
        return pause >= self._took or since_update >= PATIENCE * self._took
