"""Keeps from the user a warning that neither they nor kpm can act on.

linear_operator, which GPyTorch imports, calls the deprecated `torch.jit.script` as it loads, and so
does torch's forward-mode differentiation. That happens on first use, by many routes, so the warning
is filtered where they all meet: while those modules load. The user's filters are then as they were.
"""

import sys
import warnings
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

NOISY = "linear_operator.utils.linear_cg", "torch._decomp.decompositions_for_jvp"
"""The modules that set off the warning."""


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name, path) if name in NOISY else None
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
    """Have those modules load quietly, unless they are loaded already."""
    if not all(name in sys.modules for name in NOISY):
        sys.meta_path.insert(0, _Finder())
