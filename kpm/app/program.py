"""Running the user's program, for `kpm run` and `kpm serve`."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO, Any

MAX_OUTPUT = 64 * 2**20
"""The bytes of a program's output that are read: enough for a megapixel screen as JSON."""


class FatalExit(ChildProcessError):
    """The program ended with a status that is to stop the run."""


@dataclass
class Program:
    """Runs `command` with no shell, in a process group that can be ended as a whole."""

    command: list[str]
    timeout: float | None
    fatal: list[int] = field(default_factory=list)
    running: set[subprocess.Popen[bytes]] = field(default_factory=set)

    def __post_init__(self) -> None:
        if self.timeout is not None and not self.timeout > 0:
            raise ValueError(f"--timeout must be a positive number of seconds, not {self.timeout}")
        if self.command and shutil.which(self.command[0]) is None:
            raise ValueError(
                f"{self.command[0]!r} is not a program that can be run: give its path, or start "
                "with its interpreter, and pass each argument apart"
            )

    def output(self, given: Any) -> bytes:
        """The end of what it prints when given this as JSON."""
        # Files, unlike pipes, never block on a program that does not read or that leaves a child.
        with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout:
            stdin.write(json.dumps(given).encode() + b"\n")
            stdin.seek(0)
            if status := self._wait(stdin, stdout):
                ending = f"exit status {status}" if status > 0 else f"signal {-status}"
                error = FatalExit if status in self.fatal else ChildProcessError
                raise error(f"the program ended with {ending}")
            stdout.seek(max(stdout.seek(0, os.SEEK_END) - MAX_OUTPUT, 0))
            return stdout.read()

    def _wait(self, stdin: IO[bytes], stdout: IO[bytes]) -> int:
        try:
            process = subprocess.Popen(
                self.command, stdin=stdin, stdout=stdout, start_new_session=True
            )
        except OSError as error:  # no fault of the query, which stays pending
            raise BrokenExecutor(f"cannot start the program: {error}") from None
        self.running.add(process)
        try:
            return process.wait(self.timeout)
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"no result after {self.timeout:g} s") from None
        finally:
            _end(process)
            process.wait()
            self.running.discard(process)

    @contextmanager
    def supervised(self) -> Iterator[None]:
        """No program outlives this block, even if kpm is told to terminate."""

        def end_all() -> None:
            for process in list(self.running):
                _end(process)

        def terminate(number: int, frame: Any) -> None:
            end_all()
            raise SystemExit(128 + number)

        with ExitStack() as stack:
            stack.callback(end_all)
            for each in signal.Signals:
                if each.name in ("SIGTERM", "SIGHUP") and signal.getsignal(each) == signal.SIG_DFL:
                    stack.callback(signal.signal, each, signal.signal(each, terminate))
            yield


def _end(process: subprocess.Popen[bytes]) -> None:
    """Kill a program that still runs, and on POSIX all that it started."""
    if process.poll() is None:
        with suppress(ProcessLookupError):
            if os.name == "posix":
                os.killpg(process.pid, signal.SIGKILL)
            process.kill()
