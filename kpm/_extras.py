"""Optional dependencies, imported where they are used."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say how to install the extra that brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'{module} is not installed. In the kpm checkout, run: pip install ".[{extra}]"',
            name=module,
        ) from error
