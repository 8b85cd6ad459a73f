"""A table of items, from the file that `kpm new` names."""

from pathlib import Path
from typing import Any

from kpm._checks import fold
from kpm.study import Items
from kpm.study.internal import cells, sheets


def read_items(
    folder: Path,
    items: str,
    index: str,
    features: list[str] | None = None,
    pictures: str | None = None,
) -> Items:
    """Items from a table whose column `index` names them."""
    import pandas as pd

    path = folder / Path(items).expanduser()
    wanted = [index, *([pictures] if pictures else []), *(features or ())]
    sheet = sheets.read(path, lambda row: [c for c in wanted if fold(c) not in map(fold, row)])
    rows, at = sheet.rows, {fold(name): i for i, name in enumerate(sheet.header)}
    texts = {at[fold(name)] for name in (index, pictures) if name}
    names = features or [n for i, n in enumerate(sheet.header) if n and i not in texts]
    bare = {name: cells.without_unit([row[at[fold(name)]] for _, row in rows]) for name in names}
    filled = {name: list(zip((n for n, _ in rows), bare[name], strict=True)) for name in names}
    decimal = cells.decimal_mark(((n, c, x) for c in filled for n, x in filled[c]), sheet.separator)

    def text(name: str) -> list[Any]:
        column = [row[at[fold(name)]] for _, row in rows]
        if blank := [n for (n, _), cell in zip(rows, column, strict=True) if cells.is_blank(cell)]:
            raise ValueError(f"row {blank[0]}, column {name!r} of {path.name} is blank: fill it in")
        return [cell.strip() if isinstance(cell, str) else cell for cell in column]

    try:
        columns = {name: cells.feature(name, filled[name], decimal) for name in filled}
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from None
    table = pd.DataFrame(columns, index=text(index))
    if pictures:
        table[pictures] = [str((path.parent / str(name)).absolute()) for name in text(pictures)]
    return Items(table, pictures)
