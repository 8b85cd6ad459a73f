"""JSON, by pydantic's compiled codec: several times quicker than Python's on many numbers.

It differs in two things, which are left to Python's: lone surrogates, as in the name of a file that
is not UTF-8, and numbers that are not finite.
"""

import json
from typing import Any

from pydantic_core import from_json, to_json


def encode(value: Any, allow_nan: bool = False) -> str:
    """`value` as JSON, in which every number keeps all of its digits."""
    try:
        text = to_json(value).decode()
        if "NaN" not in text and "Infinity" not in text:
            return text
    except ValueError:
        pass
    return json.dumps(value, allow_nan=allow_nan)


def decode(text: str) -> Any:
    """The value that `text` holds. It raises ValueError if that is not JSON."""
    try:
        return from_json(text)
    except (ValueError, TypeError):
        return json.loads(text)
