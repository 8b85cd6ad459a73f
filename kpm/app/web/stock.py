"""Questions that are rendered, and who has seen them."""

from __future__ import annotations

from typing import Any, NamedTuple

RECENT = 32
"""How many votes' questions are kept to be shared. Older ones were planned on too little."""

MAX_BYTES = 256 * 2**20
"""With this much held in pictures and sounds, no more is kept to be shared or rendered ahead."""


class Rendered(NamedTuple):
    question: dict[str, Any]
    size: int
    seen_by: set[str]


class Stock:
    """The questions of pending queries, and of recent votes. Its caller holds a lock."""

    def __init__(self) -> None:
        self._pending: dict[int, Rendered] = {}
        self._recent: dict[int, Rendered] = {}

    def get(self, number: int) -> dict[str, Any] | None:
        rendered = self._pending.get(number)
        return None if rendered is None else {**rendered.question, "id": number}

    def put(self, number: int, question: dict[str, Any]) -> None:
        size = sum(len(m["content"]) for option in question["options"] for m in option["media"])
        self._pending[number] = Rendered(question, size, set())
        if question["vote"]:
            self._recent[number] = self._pending[number]
        while len(self._recent) > RECENT or _size(self._recent) > MAX_BYTES:
            del self._recent[next(iter(self._recent))]

    def copy(self, old: int, new: int) -> None:
        """The query `new` asks what `old` did, so it needs no rendering."""
        if rendered := self._pending.get(old) or self._recent.get(old):
            self._pending[new] = rendered

    def keep_only(self, pending: set[int]) -> None:
        self._pending = {i: each for i, each in self._pending.items() if i in pending}

    def shown(self, number: int, voter: str) -> None:
        if number in self._pending:
            self._pending[number].seen_by.add(voter)

    def new_to(self, voter: str) -> list[int]:
        """The recent votes that this tab has not seen: the least seen first, then the latest."""
        new = [i for i, each in self._recent.items() if voter not in each.seen_by]
        return sorted(new, key=lambda i: (len(self._recent[i].seen_by), -i))

    @property
    def full(self) -> bool:
        return _size(self._pending) > MAX_BYTES


def _size(held: dict[int, Rendered]) -> int:
    return sum(each.size for each in held.values())
