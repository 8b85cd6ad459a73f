"""Optional dependencies, imported where they are used."""

from importlib import import_module
from types import ModuleType

DISTRIBUTION = "kpm-ids"
"""The name that pip knows. `kpm` is another project's."""


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say how to install the extra that brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'{module} cannot be imported ({error}). Run: pip install "{DISTRIBUTION}[{extra}]"',
            name=module,
        ) from error
