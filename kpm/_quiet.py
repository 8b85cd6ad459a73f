"""Keeps from the user a warning that neither they nor kpm can act on.

linear_operator, which GPyTorch imports, calls the deprecated `torch.jit.script` as it loads. That
happens on first use, by many routes, so the warning is filtered where they all meet: while that one
module loads. The user's filters are then as they were.
"""

import sys
import warnings
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

NOISY = "linear_operator.utils.linear_cg"
"""The module that sets off the warning."""


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name == NOISY else None
        if spec is None:
            return None
        load = spec.loader.exec_module

        def load_quietly(module: ModuleType) -> None:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", r"`torch\.jit\.script` is")
                load(module)

        spec.loader.exec_module = load_quietly
        return spec


def quiet_torch() -> None:
    """Have that module load quietly, unless it is loaded already."""
    if NOISY not in sys.modules:
        sys.meta_path.insert(0, _Finder())
