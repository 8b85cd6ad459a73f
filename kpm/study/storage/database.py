"""The study file: one SQLite database with a log of events and a few named JSON values."""

from __future__ import annotations

import sqlite3
import threading
import time
import warnings
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from kpm._checks import short
from kpm.study.storage.encoding import decode, encode
from kpm.study.storage.interrupts import ctrl_c_deferred, release_ctrl_c

APPLICATION_ID = int.from_bytes(b"kpm1")
"""What marks an SQLite file as a study."""

FORMAT = 3
"""Raise it when anything new is stored, and add a file to tests/study/storage/formats."""

MAX_BYTES = 4 * 2**30
"""An open study holds its results in memory, where they take several times their size on disk."""

PATIENCE = 120
"""Seconds to wait for a busy file: longer than the largest import holds it."""

WAIT = 0.1
"""Seconds that SQLite waits at a time. It cannot be interrupted, so Ctrl-C acts in between."""

AT_ONCE = 400
"""The events that one statement inserts. An old SQLite takes 999 values at most."""

_CAUSES = {
    "BUSY": "another program has held it for too long: try again when that is done",
    "FULL": "the disk is full: make room, and try again",
    "IOERR": "the disk may be full, over its quota or disconnected",
    "READONLY": "the file or its folder is read-only",
    "CANTOPEN": "its folder is gone, or it or the folder may not be written",
}


class Database:
    """Events are only ever appended, so processes that share a file agree by reading on.

    SQLite's rollback journal keeps the study in one file, and a commit returns once it is on disk.
    With no path, the database is in memory.

    While the file is gone, damaged or not the one that was read, writing is refused and reading
    finds nothing new, so that the results in memory can still be exported.
    """

    def __init__(self, path: Path | None, create: bool = True) -> None:
        self.path, self.lock, self._stamped = path, threading.RLock(), True
        self._identity: str | None = None  # known once the definition has been read
        self._newest: tuple[int, int] | None = None  # of the last committed event: seq and hash
        self._unsaved: list[tuple[int, str]] = []  # what this transaction has appended
        self._seq = 0  # of the last event, while this holds the write lock
        self._seen: tuple[int, ...] | None = None  # the file's `_mark` when it was last verified
        if path is not None:
            _check_path(path, create)
        self._connect()
        self._blank = not self._check_format(create)

    def _connect(self) -> None:
        try:
            self._db = sqlite3.connect(
                self.path or ":memory:", timeout=WAIT, isolation_level=None, check_same_thread=False
            )
        except sqlite3.DatabaseError as error:
            raise self._explain(error) from error
        self._close = weakref.finalize(self, self._db.close)
        self._close.atexit = False
        self._run("PRAGMA synchronous = EXTRA")
        self._inode = self.path and self.path.stat().st_ino

    def _check_format(self, create: bool) -> bool:
        """Whether the file is a study already, and not blank."""
        ((application, version, tables),) = self._run(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        )
        blank = not (application or version or tables)
        if blank and create:
            return False
        if application != APPLICATION_ID:
            raise ValueError(f"{self.path} is not a kpm study" + ": it is empty" * blank)
        if version > FORMAT:
            raise ValueError(
                f"{self.path} has format {version}, newer than this kpm's {FORMAT}: upgrade kpm"
            )
        if self.path and self._size() > self.path.stat().st_size:  # SQLite would read zeros
            raise self._damaged("its end is cut off")
        self._stamped = version == FORMAT
        return True

    def found(self, definition: dict[str, Any]) -> None:
        """Make a blank file a study with this definition. A study is left as it is."""
        if not self._blank:
            return
        try:
            with self.transaction():
                if not self._check_format(create=True):  # another process may have come first
                    self._create()
                    self.put("definition", definition)
        except (OSError, KeyboardInterrupt):
            self._close()
            with suppress(OSError):  # the first error says more
                if self.path and not self.path.stat().st_size and self._is_idle(self.path):
                    self.path.unlink()
            raise
        self._blank = False

    @staticmethod
    def _is_idle(path: Path) -> bool:
        """Whether no other process is in the middle of a write."""
        return not path.with_name(f"{path.name}-journal").exists()

    def _create(self) -> None:
        self._run("CREATE TABLE events (seq INTEGER PRIMARY KEY, body TEXT NOT NULL)")
        self._run("CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL)")
        self._run(f"PRAGMA application_id = {APPLICATION_ID}")
        self._run(f"PRAGMA user_version = {FORMAT}")

    def transaction(self) -> AbstractContextManager[Any]:
        """Hold the write lock, and commit all or nothing. An inner one joins the outer."""
        with self.lock:
            return self.lock if self._db.in_transaction else self._outermost()

    @contextmanager
    def _outermost(self) -> Iterator[None]:
        with self.lock, ctrl_c_deferred():
            try:
                self._verify("BEGIN IMMEDIATE")
                self._seq = 0 if self._blank else self._last_seq()
                yield
                self._commit()
            finally:
                self._unsaved = []
                self._db.rollback()

    def _last_seq(self) -> int:
        return self._run("SELECT coalesce(max(seq), 0) FROM events")[0][0]

    def _commit(self) -> None:
        """A study never grows past what can be opened."""
        if self._unsaved and not self._stamped:
            self._run(f"PRAGMA user_version = {FORMAT}")
        for start in range(0, len(self._unsaved), AT_ONCE):
            rows = self._unsaved[start : start + AT_ONCE]
            places = ", ".join(["(?, ?)"] * len(rows))
            self._run(f"INSERT INTO events VALUES {places}", *chain.from_iterable(rows))
        if self._size() > MAX_BYTES:
            raise ValueError(
                f"this would take the study past its limit of {MAX_BYTES / 2**30:g} GiB: "
                "go on in a new one"
            )
        self._run("COMMIT")
        self._note(self._unsaved)
        with suppress(OSError):  # the result is stored, whatever has become of the file since
            self._seen = _mark(self.path) if self.path else None

    def _size(self) -> int:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return self._run(query)[0][0]

    def _note(self, committed: list[tuple[int, str]]) -> None:
        if committed:
            self._newest = committed[-1][0], hash(committed[-1][1])

    def _verify(self, begin: str | None = None) -> None:
        """Raise unless the file is this study, with all that was read from it or stored in it."""
        if self.path is None or self._identity is None:
            if begin:
                self._run(begin)
            return
        try:
            mark = _mark(self.path)
        except (FileNotFoundError, NotADirectoryError):
            raise self._lost("it was deleted, moved or renamed") from None
        if mark == self._seen and not begin:
            return
        self._seen = None
        try:
            if mark[0] != self._inode:
                close = self._close
                self._connect()
                close()
            self._run("PRAGMA shrink_memory")  # or pages of the file as it was might be used
            if begin:
                self._run(begin)
            self._check_format(create=False)
        except ValueError as error:
            raise self._lost(f"it was overwritten or cut short ({error})") from error
        query = "SELECT 1 FROM meta WHERE key = 'definition' AND instr(value, ?)"
        if not self._run(query, self._identity):
            raise self._lost("another study was copied over it")
        if self._newest:
            rows = self._run("SELECT seq, body FROM events WHERE seq = ?", self._newest[0])
            if [(seq, hash(body)) for seq, body in rows] != [self._newest]:
                raise self._lost("an older copy of the study was put in its place")
        self._seen = mark

    def _lost(self, cause: str) -> OSError:
        return _Lost(
            f"cannot use {self.path}: {cause} while it was open. Put the file back, or save the "
            "open study's results with export_table()"
        )

    def _readable(self) -> bool:
        try:
            if not self._db.in_transaction:
                self._verify()
        except _Lost as error:
            warnings.warn(str(error), RuntimeWarning, stacklevel=1)
            return False
        return True

    def append(self, *events: dict[str, Any]) -> None:
        """An older file takes on the present format, which its release will then refuse to open."""
        with self.transaction():
            first = self._seq + len(self._unsaved) + 1
            self._unsaved += list(enumerate(map(encode, events), first))

    def since(self, seq: int) -> Iterator[tuple[int, dict[str, Any]]]:
        """The later events. Each is decoded when it is reached, so few are in memory at once."""
        with self.lock:
            rows = []
            if not (self._db.in_transaction and seq >= self._seq) and self._readable():
                rows = self._run("SELECT seq, body FROM events WHERE seq > ? ORDER BY seq", seq)
                self._note(rows)
            rows += self._unsaved[max(seq - self._seq, 0) :]
        return ((seq, self._decode(body)) for seq, body in rows)

    def get(self, key: str) -> Any:
        """The value of this name, or None. Only the definition is never missing."""
        with self.lock:
            if key == "definition" and not self._db.in_transaction:
                self._verify()
            rows = self._readable() and self._run("SELECT value FROM meta WHERE key = ?", key)
        value = self._decode(rows[0][0]) if rows else None
        if key == "definition" and self._identity is None:
            if not isinstance(value, dict) or "identity" not in value:
                raise self._damaged("its definition cannot be read")
            self._identity = value["identity"]
        return value

    def put(self, key: str, value: Any) -> None:
        with self.transaction():
            self._run(
                "INSERT OR REPLACE INTO meta VALUES (?, ?)", key, encode(value, allow_nan=True)
            )

    def _decode(self, text: Any) -> Any:
        try:
            return decode(text)
        except (ValueError, TypeError) as error:
            raise self._damaged("one of its entries cannot be read") from error

    def _run(self, statement: str, *values: Any) -> list[Any]:
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                with self.lock:
                    return self._db.execute(statement, values).fetchall()
            except sqlite3.DatabaseError as error:
                if _code(error) != "BUSY" or time.monotonic() > deadline:
                    raise self._explain(error) from error
            release_ctrl_c()

    def _explain(self, error: sqlite3.DatabaseError) -> Exception:
        if cause := _CAUSES.get(_code(error)):
            return OSError(f"cannot use {self.path}: {error} ({cause})")
        if _code(error) == "NOTADB":
            return ValueError(f"{self.path} is not a kpm study, or is damaged: {error}")
        if _code(error) in ("CORRUPT", "ERROR", ""):  # the last: text that is not UTF-8
            return self._damaged(short(str(error)))
        return OSError(f"cannot use {self.path}: {error}")

    def _damaged(self, how: str) -> ValueError:
        return ValueError(f"{self.path} is damaged: {how}. Restore it from a copy")

    def __getstate__(self) -> tuple[Path | None, list[Any], list[Any]]:
        """A copy of a file's database shares the file, and a copy of one in memory is its own."""
        if self.path:
            return self.path, [], []
        with self.lock:
            events = self._run("SELECT * FROM events") + self._unsaved
            return None, self._run("SELECT * FROM meta"), events

    def __setstate__(self, state: tuple[Path | None, list[Any], list[Any]]) -> None:
        path, meta, events = state
        Database.__init__(self, path, create=path is None)
        if path is None:
            self._create()
            self._db.executemany("INSERT INTO meta VALUES (?, ?)", meta)
            self._db.executemany("INSERT INTO events VALUES (?, ?)", events)
            self._blank = False


class _Lost(OSError):
    """The file is no longer the study that was opened."""


def _code(error: sqlite3.DatabaseError) -> str:
    """SQLite's primary result code, such as "IOERR" for SQLITE_IOERR_WRITE."""
    return getattr(error, "sqlite_errorname", "_").split("_")[1]


def _mark(path: Path) -> tuple[int, ...]:
    """What changes when a file is written or replaced. Its inode comes first."""
    stat = path.stat()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _check_path(path: Path, create: bool) -> None:
    if path.is_dir():
        raise ValueError(f"{path} is a folder: name a file, such as {path / 'study.db'}")
    if not path.is_file():
        if not (create and path.parent.is_dir()):
            raise ValueError(f"there is no {'folder for' if create else 'study at'} {path}")
    elif path.stat().st_size == 1:  # SQLite would take it for an empty file
        raise ValueError(f"{path} is not a kpm study")
    elif path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} exceeds the limit of {MAX_BYTES / 2**30:g} GiB for a study")
