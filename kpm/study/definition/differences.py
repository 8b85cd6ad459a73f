"""How a study differs from the stored one that it is opened on. Both are given as described."""

from collections.abc import Iterator, Sequence
from typing import Any

from kpm._checks import short
from kpm.feedback.offsets import checked, packed
from kpm.space.space import Space


def require_same(stored: dict[str, Any], given: dict[str, Any], spaces: Sequence[Space]) -> None:
    """Name the first difference from a stored study, which has had these spaces."""
    if given["space"] not in [space.describe() for space in spaces]:
        new = Space.restore(given["space"])
        raise ValueError(f"the stored study has another space: {_between(spaces[-1], new)}")
    if kind_names(stored) != kind_names(given):
        stored, given = {"feedback": kind_names(stored)}, {"feedback": kind_names(given)}
    stored = {"limits": [], **stored}  # format 1 had none
    for key in [key for key in given if key not in ("space", "prior")]:  # the stored prior stays
        for difference in _differences(key, stored.get(key, given[key]), given[key]):
            raise ValueError(
                f"the stored study has {difference}: "
                "open it as it was made, or store this one in another file"
            )


def kind_names(description: dict[str, Any]) -> list[str]:
    return [entry["options"]["name"] for entry in description["feedback"]]


def _differences(path: str, stored: Any, given: Any) -> Iterator[str]:
    """Where two descriptions disagree. An option newer than the stored one is no disagreement."""
    if path.endswith(".offsets") and isinstance(stored, list) and isinstance(given, dict):
        stored = packed(checked(stored))  # format 1 lists them, however many they are
    if stored == given:
        return
    if isinstance(stored, dict) and isinstance(given, dict):
        if stored.keys() == given.keys() or path.endswith((".options", "objective")):
            for key in stored:
                yield from _differences(f"{path}.{key}", stored[key], given.get(key))
            return
    elif isinstance(stored, list) and isinstance(given, list) and len(stored) == len(given):
        for i, pair in enumerate(zip(stored, given, strict=True)):
            yield from _differences(f"{path}[{i}]", *pair)
        return
    yield f"{path} {short(stored)}, not {short(given)}"


def _between(stored: Space, given: Space) -> str:
    for name in {**given.parameters, **stored.parameters}:
        old, new = stored.parameters.get(name), given.parameters.get(name)
        if old is None or new is None:
            cure = ": open it with Study.load, and call add_parameter" * (old is None)
            return f"it {'has no' if old is None else 'also has the'} parameter {name!r}{cure}"
        if stored.axes[name].describe() == given.axes[name].describe():
            continue
        if repr(old) == repr(new):
            return f"{name!r} has other items, features or pictures: open it with Study.load"
        return (
            f"{name!r} is {short(old)}, not {short(new)}: "
            "open it with Study.load, and change bounds with set_bounds"
        )
    return f"its parameters are {list(stored.parameters)}, of which {stored.contexts} are contexts"
