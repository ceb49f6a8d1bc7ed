"""Runs an outside tool, with no shell. The tool ends when tosaref does, however that ends."""

from __future__ import annotations

import os
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tosaref.ir import InconclusiveError, ToolError, UsageError

MOST_OUTPUT = 2**30
"""Bytes that a tool may print, besides `_GROWTH` times what it was given."""
_GROWTH = 4
_CHUNK = 2**20
_QUIET_SECONDS = 0.1
_LINGER_SECONDS = 2.0
"""After a tool exits, a process that it left behind may hold its pipes. That is a daemon or, if no output has come
yet or more keeps coming, perhaps a filter such as `tee`. It gets this long at most."""
_CANNOT_START = (126, 127)
_FROM_OUTSIDE = ("SIGKILL", "SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGXCPU", "SIGXFSZ")
_GUARD = """
import os, signal, sys
groups = set()
for line in sys.stdin:
    groups ^= {int(line)}
for group in groups:
    try:
        os.killpg(group, signal.SIGKILL)
    except OSError:
        pass
"""


class TimedOutError(InconclusiveError):
    """A tool was stopped at its time limit."""


@dataclass(frozen=True)
class Ended:
    status: int
    out: bytes
    err: bytes


def fatal_signal(status: int) -> signal.Signals | None:
    """A wrapper script passes a signal on as 128 plus its number."""
    number = -status if status < 0 else status - 128
    return next((known for known in signal.Signals if known == number), None)


def run(command: Sequence[str], data: bytes, seconds: float, folder: Path | None = None, trace: bool = True) -> Ended:
    """Give `data` to a tool on its standard input. Raises for every end that is not the tool's own doing.

    Without `trace`, a crash of an LLVM tool may print bare addresses: naming them takes as long as three starts.
    """
    name, pipe = Path(command[0]).name, subprocess.PIPE
    if not hasattr(os, "killpg"):
        raise UsageError(f"cannot run {name}: tosaref runs outside tools on Linux and macOS; on Windows, use WSL")
    environment, guard = {**os.environ, "LLVM_DISABLE_SYMBOLIZATION": "1"}, _guard(os.getpid())
    environment |= {} if trace else {"LLVM_ENABLE_SYMBOLIZER_MARKUP": "1"}
    try:
        process = subprocess.Popen(
            command, 0, stdin=pipe, stdout=pipe, stderr=pipe, cwd=folder, env=environment, start_new_session=True
        )
    except OSError as error:
        raise ToolError(f"cannot run {name}: {error.strerror}") from None
    with process, _guarded(guard, process.pid):
        try:
            ended = _exchange(process, name, data, time.monotonic() + seconds)
        except subprocess.TimeoutExpired:
            raise TimedOutError(f"{name} was stopped after {seconds:g} s") from None
    if ended.status in _CANNOT_START:
        reason = ended.err.decode(errors="replace").strip().partition("\n")[0]
        raise ToolError(f"{name} cannot start: {reason or f'exit status {ended.status}'}")
    if (killer := fatal_signal(ended.status)) and killer.name in _FROM_OUTSIDE:
        raise InconclusiveError(f"{name} was killed from outside by {killer.name}: is the machine out of memory?")
    return ended


@cache
def _guard(owner: int) -> int:
    """A pipe to a process that kills the groups it was told of once, when the pipe closes.

    Unlike a signal handler, this works from any thread and after SIGKILL, and leaves the caller's signals alone.
    """
    reading, writing = os.pipe()
    silenced = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    command = [sys.executable, "-I", "-S", "-c", _GUARD]
    actions = [(os.POSIX_SPAWN_DUP2, reading, 0), *silenced]
    os.posix_spawn(sys.executable, command, os.environ, file_actions=actions, setpgroup=0)
    os.close(reading)
    return writing


@contextmanager
def _guarded(guard: int, group: int) -> Iterator[None]:
    """The whole group is killed, since the tool may be a script around the real one."""

    def tell() -> None:
        with suppress(BrokenPipeError):
            os.write(guard, b"%d\n" % group)

    tell()
    try:
        yield
    except BaseException:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGKILL)
        raise
    finally:
        tell()


def _exchange(process: subprocess.Popen[bytes], name: str, data: bytes, deadline: float) -> Ended:
    assert process.stdin and process.stdout and process.stderr
    out, err, unsent = bytearray(), bytearray(), memoryview(data)
    limit, exited = MOST_OUTPUT + _GROWTH * len(data), None
    os.set_blocking(process.stdin.fileno(), False)
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdin, selectors.EVENT_WRITE)
        selector.register(process.stdout, selectors.EVENT_READ, out)
        selector.register(process.stderr, selectors.EVENT_READ, err)
        while selector.get_map():
            # Whatever the tool wrote before `now` is in the pipes, and this round reads it all.
            now = time.monotonic()
            exited = exited or (now if process.poll() is not None else None)
            ready = selector.select(_QUIET_SECONDS)
            for key, _ in ready:
                if key.data is None:
                    unsent = _sent(key.fd, unsent)
                    if not unsent:
                        selector.unregister(process.stdin)
                        process.stdin.close()
                elif chunk := os.read(key.fd, _CHUNK):
                    key.data.extend(chunk)
                else:
                    selector.unregister(key.fileobj)
            if len(out) + len(err) > limit:
                raise InconclusiveError(f"{name} was stopped, since it printed more than the limit of {limit:,} bytes")
            if exited and ((not ready and (out or err)) or now > exited + _LINGER_SECONDS):
                break
            if not exited and now > deadline:
                raise subprocess.TimeoutExpired(name, 0)
    return Ended(process.wait(max(deadline - time.monotonic(), _QUIET_SECONDS)), bytes(out), bytes(err))


def _sent(pipe: int, data: memoryview) -> memoryview:
    """What is left to send. A tool need not read all of its input."""
    try:
        return data[os.write(pipe, data[:_CHUNK]) :]
    except BrokenPipeError:
        return data[:0]
