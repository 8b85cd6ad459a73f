"""The `kpm` command as a process of its own, which `python -m kpm` also starts."""

import gc

ALLOCATIONS = 200_000
"""Cycles are collected after so many. Python's 700 would search torch's modules again and again."""


def run() -> int:
    """Run the command line. Collecting garbage, above all at the exit, would take a fifth of it."""
    gc.set_threshold(ALLOCATIONS)
    from kpm.app.cli import main

    try:
        return main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    raise SystemExit(run())
