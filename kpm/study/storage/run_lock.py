"""Whether a run of `optimize` is still alive, as other threads, processes and machines see it.

A run holds a lock on an empty file beside the study, which the system releases however the process
ends. SQLite takes the lock, so this works wherever the study itself does.
"""

from __future__ import annotations

import secrets
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

NAME_BYTES = 8
"""The random bytes in the name of a run: enough that no two ever share one."""


@contextmanager
def present(study: Path | None) -> Iterator[str]:
    """A name for a new run, which is alive inside this block."""
    run = secrets.token_hex(NAME_BYTES)
    try:
        with _lock(_file(study, run)):
            yield run
    finally:
        _file(study, run).unlink(missing_ok=True)


def is_gone(study: Path | None, run: str) -> bool:
    """Whether this run has ended. The file that a killed run leaves is removed."""
    if not _file(study, run).exists():
        return True
    try:
        with _lock(_file(study, run)):
            pass
    except OSError:
        return False
    _file(study, run).unlink(missing_ok=True)
    return True


@contextmanager
def _lock(file: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            db = stack.enter_context(closing(sqlite3.connect(file, timeout=0)))
            db.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            raise OSError(f"cannot lock {file}: {error}") from error
        yield


def _file(study: Path | None, run: str) -> Path:
    study = study.resolve() if study else Path(tempfile.gettempdir(), "kpm")
    return study.with_name(f"{study.name}-run-{run}")
