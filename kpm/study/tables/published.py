"""Tables of votes as they are published, read with no study to say what their columns are."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from kpm._checks import fold, short
from kpm.study.storage.history import MAX_RECORDS
from kpm.study.tables import cells, questions, sheets, votes

SIDES = (("left", "right"), ("a", "b"), ("first", "second"), ("1", "2"), ("x", "y"))
"""The words in which the headers of the two items differ. The earlier are the likelier."""

WINNERS = ("winner", "result", "outcome", "preference", "preferred", "choice", "chosen", "selected")
"""What the column of the winner may be called."""

WON = {"selected", "chosen", "preferred", "better", "won", "win", "wins", "winner"}
CHANCE = {"p", "prob", "probability"}
"""With a side's word, these name a column that is 1 if that side won, or holds its probability."""

TIE = re.compile(r"(tie|draw|equal|both|neither)\b.*")
"""How a tie is written, as in "tie (bothbad)"."""

ROLES = ("a", "b", "winner", "loser", "p_a", "p_b", "voter", votes.COUNT, *votes.TALLIES)
"""What a column may be renamed to."""

Result = str | float


class Votes(NamedTuple):
    """A table's votes.

    Attributes:
        items: The names, in the order of their first appearance.
        rows: For each vote, its two items, its result as a duel is told, and any voter.
        columns: The headers that were read.
        skipped: How many rows had no result, or set an item against itself.
    """

    items: list[str]
    rows: list[tuple[str, str, Result, str | None]]
    columns: list[str]
    skipped: int


def read(
    table: Any,
    rename: Mapping[str, str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Votes:
    """The votes of a file or a DataFrame. `rename` gives some headers one of the `ROLES`.

    Raises:
        ValueError: If its columns cannot be found, or could be read in two ways.
    """
    renamed = {fold(old): fold(new) for old, new in (rename or {}).items()}
    for role in set(renamed.values()) - {*ROLES}:
        raise ValueError(f"a column can be renamed to one of {', '.join(ROLES)}, not {role!r}")

    def lacks(header: Sequence[Any]) -> list[str]:
        absent = [name for name in renamed if name not in map(fold, header)]
        return absent or _Header(header, renamed).lacks()

    found = sheets.read(table, lacks, sheet, encoding)
    return _Reader(found, _Header(found.header, renamed)).votes()


def _words(cell: Any) -> tuple[str, ...]:
    """The words and numbers of a header such as `condition_A`, `modelA` or `player1`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", "" if cell is None else str(cell))
    return tuple(re.findall(r"[^\W\d_]+|\d+", fold(spaced)))


class _Header:
    """The columns that could hold the two items, and those that could say who won.

    Attributes:
        pairs: Each two columns that could be the items, with the words of their sides.
    """

    def __init__(self, header: Sequence[Any], renamed: Mapping[str, str]) -> None:
        own = {renamed[fold(cell)] for cell in header if fold(cell) in renamed}
        names = [renamed.get(fold(c), None if fold(c) in own else c) for c in header]
        self.words, self.own = [*map(_words, names)], {*map(_words, own)}
        self.pairs = [
            (i, self.words.index(other), sides)
            for sides in SIDES
            for i, words in enumerate(self.words)
            if sides[0] in words and not {*words} & (WON | CHANCE)
            if (other := tuple(sides[1] if w == sides[0] else w for w in words)) in self.words
        ]

    def at(self, *names: str) -> list[int]:
        wanted = [*map(_words, names)]
        return [i for i, words in enumerate(self.words) if words in wanted]

    def flags(self, sides: tuple[str, str]) -> list[tuple[int, int]]:
        """The columns that say whether one side won, each with that side."""
        return [
            (i, side)
            for i, words in enumerate(self.words)
            for side in (0, 1)
            if {*words} & (WON | CHANCE) and {*words} & {sides[side], "ab"[side]}
            if not {*words} & {sides[1 - side], "ab"[1 - side]}
        ]

    def lacks(self) -> list[str]:
        if self.at("winner") and self.at("loser"):
            return []
        if not self.pairs:
            return ["a"] if self.at(*WINNERS) else ["a", "winner"]
        told = self.at(*WINNERS) or any(self.flags(sides) for *_, sides in self.pairs)
        return [] if told else ["winner"]


class _Reader:
    def __init__(self, sheet: sheets.Sheet, header: _Header) -> None:
        self.sheet, self.header, self.used = sheet, header, list[int]()

    def votes(self) -> Votes:
        if not self.sheet.rows:
            raise ValueError("the table has a header, but no votes")
        first, second, sides = self._pair()
        spellings: dict[str, str] = {}

        def name(cell: Any) -> str:
            if (text := questions.label(cell)) is None:
                raise ValueError("the item is blank: fill it in, or delete the row")
            return spellings.setdefault(fold(text), text)

        pairs = [*zip(self._column(first, name), self._column(second, name), strict=True)]
        tallies = self._tallies(pairs, (first, second), sides)
        voter = self.header.at("voter")
        voters = self._column(voter[0], questions.voter) if voter else [None] * len(pairs)
        if sum(times for tally in tallies for _, times in tally) > MAX_RECORDS:
            raise ValueError(f"the table exceeds the limit of {MAX_RECORDS:,} votes")
        rows, skipped = list[tuple[str, str, Result, str | None]](), 0
        for (a, b), tally, who in zip(pairs, tallies, voters, strict=True):
            own = [(a, b, result, who) for result, times in tally for _ in range(times) if a != b]
            rows += own
            skipped += not own
        if not rows:
            raise ValueError("no row of the table has a winner between two different items")
        items = list(dict.fromkeys(item for row in rows for item in row[:2]))
        return Votes(items, rows, [self.sheet.header[i] for i in self.used], skipped)

    def _column(self, at: int, read: Callable[[Any], Any]) -> list[Any]:
        self.used += [at] * (at not in self.used)
        values, read = [], cache(read)
        for label, row in self.sheet.rows:
            try:
                values.append(read(row[at]))
            except ValueError as error:
                raise ValueError(f"row {label}, column {self._name(at)}: {error}") from None
        return values

    def _name(self, *at: int) -> str:
        return " and ".join(repr(self.sheet.header[i]) for i in at)

    def _pair(self) -> tuple[int, int, tuple[str, str] | None]:
        """The columns of the two items, and their sides' words unless they are winner and loser."""
        header = self.header
        if header.at("winner") and header.at("loser"):
            return self._only(header.at("winner")), self._only(header.at("loser")), None
        pairs = [p for p in header.pairs if header.words[p[0]] in header.own] or header.pairs
        told = {fold(row[i]) for i in header.at(*WINNERS) for _, row in self.sheet.rows}
        tests: list[Callable[[int, int, tuple[str, str]], Any]] = [
            lambda i, j, sides: told & {fold(self.sheet.header[at]) for at in (i, j)},
            lambda i, j, sides: told & {*sides},
            lambda i, j, sides: told & {fold(row[i]) for _, row in self.sheet.rows},
            lambda i, j, sides: len(header.words[i]) == 1,
        ]
        for test in tests:
            pairs = [pair for pair in pairs if test(*pair)] or pairs
        if len(pairs) > 1:
            (i, j, _), (k, m, _) = pairs[:2]
            raise ValueError(
                f"the items may be in {self._name(i, j)}, or in {self._name(k, m)}: rename the "
                "right ones to a and b"
            )
        i, j, sides = pairs[0]
        for at in (i, j):
            self._only([k for k, words in enumerate(header.words) if words == header.words[at]])
        return i, j, sides

    def _only(self, found: list[int]) -> int:
        if len(found) > 1:
            raise ValueError(f"the columns {self._name(*found)} may mean the same: keep one")
        return found[0]

    def _tallies(
        self, pairs: list[tuple[str, str]], at: tuple[int, int], sides: tuple[str, str] | None
    ) -> list[list[tuple[Result, int]]]:
        """For each row, its results and how often each was given."""
        header = self.header
        if sides is None:
            results: list[Any] = ["a"] * len(pairs)
            for tie in header.at("tie", "ties", "draw", "is_tie")[:1]:
                results = ["tie" if each else "a" for each in self._column(tie, questions.chosen)]
        else:
            flags, winners = header.flags(sides), header.at(*WINNERS)
            flags = [f for f in flags if header.words[f[0]] in header.own] or flags
            winners = header.at("winner") or winners
            if [side for _, side in flags] in ([0, 1], [1, 0]) and not winners:
                return self._counted({"ab"[side]: i for i, side in flags})
            if winners and not any(header.words[i] in header.own for i, _ in flags):
                results = self._winners(self._only(winners), pairs, at, sides)
            else:
                results = self._flagged(self._only([i for i, _ in flags]), flags[0][1])
        count = header.at(votes.COUNT)
        times = self._column(count[0], _how_many) if count else [1] * len(pairs)
        return [[(r, n)] * (r is not None) for r, n in zip(results, times, strict=True)]

    def _counted(self, at: dict[str, int]) -> list[list[tuple[Result, int]]]:
        """From a column of wins for each side, and perhaps one of ties."""
        if ties := self.header.at("ties", "tie", "draws", "winner_tie"):
            at = at | {"tie": self._only(ties)}
        columns = [self._column(i, _how_many) for i in at.values()]
        return [[*zip(at, row, strict=True)] for row in zip(*columns, strict=True)]

    def _flagged(self, at: int, side: int) -> list[Result | None]:
        """From a column that holds 1 if this side won and 0 if it lost, or else its probability."""
        is_chance = bool({*self.header.words[at]} & CHANCE)

        def read(cell: Any) -> Result | None:
            number = cells.as_small_number(cell)
            if TIE.fullmatch(fold(cell)) or (number == 0.5 and not is_chance):
                return "tie"
            if isinstance(number, float) and 0 < number < 1:
                return 1 - number if side else number
            try:
                won = questions.chosen(cell)
            except ValueError:
                raise ValueError(
                    f"write 1 if that side won, 0 if it lost, or its probability, not {short(cell)}"
                ) from None
            return None if won is None else "ab"[won == side]

        return self._column(at, read)

    def _winners(
        self, at: int, pairs: list[tuple[str, str]], items: tuple[int, int], sides: tuple[str, str]
    ) -> list[Result | None]:
        """From a column that names the winning side throughout, or else the winning item."""
        told = self._column(at, lambda c: None if cells.is_missing(c) else fold(questions.label(c)))
        words = {word: "ab"[k] for pair in (sides, *SIDES[:3]) for k, word in enumerate(pair)}
        words |= {fold(self.sheet.header[i]): "ab"[k] for k, i in enumerate(items)}
        folded = cache(fold)
        readings = {
            "a side": [words.get(cell or "") for cell in told],
            "an item": [
                {folded(a): "a", folded(b): "b"}.get(cell or "")
                for cell, (a, b) in zip(told, pairs, strict=True)
            ],
        }
        faults = {}
        for way, results in readings.items():
            for i, cell in enumerate(told):
                results[i] = results[i] or ("tie" if TIE.fullmatch(cell or "") else None)
            faults[way] = [i for i, cell in enumerate(told) if cell and not results[i]]
        fitting = [readings[way] for way in readings if not faults[way]]
        if len(fitting) == 1 or (fitting and fitting[0] == fitting[1]):
            return [*fitting[0]]
        column = self._name(at)
        if fitting:
            raise ValueError(
                f"the winners in {column} may be sides or items, as those have the same names: "
                "write left and right in it"
            )
        if all(cell is None or isinstance(cells.as_number(cell), float) for cell in told):
            raise ValueError(
                f"{column} holds numbers, which do not say which side won: rename it to p_a if 1 "
                f"means {self._name(items[0])}, or to p_b if it means {self._name(items[1])}"
            )
        label, row = self.sheet.rows[min(faults.values(), key=len)[0]]
        raise ValueError(
            f"row {label}, column {column}: write {sides[0]}, {sides[1]} or tie in every row, or "
            f"else the winning item's name in every row, not {short(row[at])}"
        )


def _how_many(cell: Any) -> int:
    if (times := votes.how_many(cell, None)) is None:
        raise ValueError("the number of votes is blank: fill it in")
    return times
