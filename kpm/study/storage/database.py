"""The study file: one SQLite database with a log of events and a few named JSON values."""

from __future__ import annotations

import json
import signal
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

APPLICATION_ID = int.from_bytes(b"kpm1")
FORMAT = 2
"""Raise it when anything new is stored, and add a file to tests/study/storage/formats."""

MAX_BYTES = 4 * 2**30


class Database:
    """Events are only ever appended, so processes that share a file agree by reading on.

    SQLite's rollback journal keeps the study in one file, and a commit returns once it is on disk.
    With no path, the database is in memory.
    """

    def __init__(self, path: Path | None, create: bool = True) -> None:
        self.path, self.lock, self._stamped = path, threading.RLock(), True
        if path is not None:
            _check_path(path, create)
        with self._errors():
            self._db = sqlite3.connect(
                path or ":memory:", timeout=120, isolation_level=None, check_same_thread=False
            )
            weakref.finalize(self, self._db.close).atexit = False
            self._db.execute("PRAGMA synchronous = EXTRA")
        self._check_format(create)

    def _check_format(self, create: bool) -> bool:
        """Whether the file is a study already, and not blank."""
        ((application, version, tables),) = self._run(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        )
        if create and not (application or version or tables):
            return False
        if application != APPLICATION_ID:
            raise ValueError(f"{self.path} is not a kpm study")
        if version > FORMAT:
            raise ValueError(
                f"{self.path} has format {version}, newer than this kpm's {FORMAT}: upgrade kpm"
            )
        self._stamped = version == FORMAT
        return True

    def found(self, definition: dict[str, Any]) -> None:
        """Make a blank file a study with this definition. A study is left as it is."""
        if self._check_format(create=True):
            return
        with self.transaction():
            if not self._check_format(create=True):  # another process may have come first
                self._run("CREATE TABLE events (seq INTEGER PRIMARY KEY, body TEXT NOT NULL)")
                self._run("CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL)")
                self._run(f"PRAGMA application_id = {APPLICATION_ID}")
                self._run(f"PRAGMA user_version = {FORMAT}")
                self.put("definition", definition)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Hold the write lock, and commit all or nothing. An inner one joins the outer."""
        with self.lock:
            if self._db.in_transaction:
                yield
                return
            with ctrl_c_deferred():
                try:
                    self._run("BEGIN IMMEDIATE")
                    yield
                    self._check_size()
                    self._run("COMMIT")
                finally:
                    self._db.rollback()

    def _check_size(self) -> None:
        """A study never grows past what can be opened."""
        ((size,),) = self._run(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        )
        if size > MAX_BYTES:
            raise ValueError(
                f"this would take the study past its limit of {MAX_BYTES / 2**30:g} GiB: "
                "go on in a new one"
            )

    def append(self, event: dict[str, Any]) -> None:
        """An older file takes on the present format, which its release will then refuse to open."""
        if not self._stamped:
            self._run(f"PRAGMA user_version = {FORMAT}")
        self._run("INSERT INTO events (body) VALUES (?)", json.dumps(event, allow_nan=False))

    def since(self, seq: int) -> list[tuple[int, dict[str, Any]]]:
        rows = self._run("SELECT seq, body FROM events WHERE seq > ? ORDER BY seq", seq)
        return [(seq, json.loads(body)) for seq, body in rows]

    def get(self, key: str) -> Any:
        rows = self._run("SELECT value FROM meta WHERE key = ?", key)
        return json.loads(rows[0][0]) if rows else None

    def put(self, key: str, value: Any) -> None:
        self._run("INSERT OR REPLACE INTO meta VALUES (?, ?)", key, json.dumps(value))

    def _run(self, statement: str, *values: Any) -> list[Any]:
        with self.lock, self._errors():
            return self._db.execute(statement, values).fetchall()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise OSError(f"cannot use {self.path}: {error}") from error
        except sqlite3.DatabaseError as error:
            raise ValueError(f"{self.path} is not a kpm study, or is damaged: {error}") from error

    def __getstate__(self) -> tuple[Path | None, bytes | None]:
        """A copy of a file's database shares the file, and a copy of one in memory is its own."""
        with self.lock:
            return self.path, None if self.path else self._db.serialize()

    def __setstate__(self, state: tuple[Path | None, bytes | None]) -> None:
        Database.__init__(self, state[0], create=state[0] is None)
        if state[1] is not None:
            self._db.deserialize(state[1])


@contextmanager
def ctrl_c_deferred() -> Iterator[None]:
    """Hold one Ctrl-C until the block ends. A second acts at once.

    An interrupt at the edge of a `with` skips its exit. A lock would then stay held, or later
    results would join a transaction that nobody commits.
    """
    handler, held = signal.getsignal(signal.SIGINT), []
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return

    def hold(number: int, _: Any) -> None:
        held.append(number)
        signal.signal(number, handler)

    signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if held:
        signal.raise_signal(signal.SIGINT)


def _check_path(path: Path, create: bool) -> None:
    if path.is_dir():
        raise ValueError(f"{path} is a folder: name a file, such as {path / 'study.db'}")
    if not path.is_file():
        if not (create and path.parent.is_dir()):
            raise ValueError(f"there is no {'folder for' if create else 'study at'} {path}")
    elif path.stat().st_size == 1:  # SQLite would take it for an empty file
        raise ValueError(f"{path} is not a kpm study")
    elif path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is past the limit of {MAX_BYTES / 2**30:g} GiB for a study")
