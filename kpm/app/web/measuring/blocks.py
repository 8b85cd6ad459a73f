"""A pasted block of cells. Each keeps its place, or the block is refused."""

from __future__ import annotations

import csv
import math
import re

ONE_NUMBER = re.compile(r"[-+−]?(\d{1,3}([, .]\d{3})+([.,]\d+)?|\d+,\d+)")
"""What could be one number with a decimal comma or grouped thousands, and so is never split."""


def cells(name: str, text: str, shape: tuple[int, ...]) -> list[str]:
    """The text of each cell, row by row, for a field that is laid out in this `shape`.

    Raises:
        ValueError: The block has another size, or is transposed.
    """
    rows, size = _rows(text), math.prod(shape)
    while rows and not any(rows[-1]) and sum(map(len, rows)) > size and len(rows[-1]) == 1:
        rows.pop()  # empty lines after the block
    height, width = len(rows), len(rows[0]) if rows else 0
    for number, row in enumerate(rows, 1):
        if len(row) != width:
            raise ValueError(
                f"{name}: row {number} has {len(row):,} cells, but row 1 has {width:,}. Paste "
                "from a spreadsheet, or write nan for a missing entry and decimals with a point."
            )
    wanted = (size // shape[-1], shape[-1]) if len(shape) > 1 else None
    if height * width == size and (wanted in (None, (height, width)) or 1 in (height, width)):
        return [cell for row in rows for cell in row]
    needs = f"{wanted[0]:,} rows of {wanted[1]:,}" if wanted else f"{size:,} numbers"
    cure = "It looks transposed." if wanted == (width, height) else "Copy the numbers alone."
    raise ValueError(f"{name} needs {needs}, not {height:,} rows of {width:,}. {cure}")


def _rows(text: str) -> list[list[str]]:
    """One separator holds for the whole block, so that a comma inside a cell stays there."""
    if text.lstrip().startswith("["):  # as Python, NumPy and JSON print it
        return [re.findall(r"[^\s,;\[\]]+", row) for row in re.split(r"\][\s,\]]*\[|;", text)]
    lines = text.splitlines()
    if "\t" in text or ";" in text:
        rows = [line.split("\t" if "\t" in text else ";") for line in lines]
    elif all(ONE_NUMBER.fullmatch(x.strip()) or not re.search("[, ]", x.strip()) for x in lines):
        rows = [[line] for line in lines]
    elif ", " in text:
        rows = [re.split(r", |,$", line) for line in lines]
    elif re.search(r"\S +\S", text):
        rows = [line.split() or [""] for line in lines]
    else:
        try:
            rows = [row or [""] for row in csv.reader(lines)]
        except csv.Error as error:
            raise ValueError(f"this is not a block of numbers: {error}") from None
    return [[cell.strip() for cell in row] for row in rows]
