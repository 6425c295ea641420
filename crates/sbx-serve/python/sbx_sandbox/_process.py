"""A command that runs in the background."""

from __future__ import annotations

import collections
import contextlib
import threading
import weakref
from collections.abc import AsyncIterator, Iterable

from . import _wire
from ._channel import Channel
from ._connection import Reply
from ._errors import SandboxClosedError, SandboxLostError
from ._types import Chunk, RunResult

# The most data in one call.
PIECE = 8 << 20


class AsyncProcess:
    """A running command. Leaving its `async with` block kills it; dropping it does not."""

    def __init__(self, channel: Channel, number: int) -> None:
        self._channel, self._params = channel, {"process": number}
        # Reads whose callers have given up, and whose output must not be lost.
        self._unclaimed: collections.deque[Reply] = collections.deque()
        self._ending: Reply | None = None
        # The server takes calls in any order, so each write waits for the one before.
        self._written = Reply()
        self._written.set_result({"result": None})
        self._lock = threading.Lock()
        self._release = weakref.finalize(self, channel.link.notify, "process.release", self._params)
        self._release.atexit = False

    async def read(self) -> Chunk | None:
        """The next piece of output, or None at its end. The command waits for a slow reader."""
        try:
            reply = self._unclaimed.popleft()
        except IndexError:
            reply, _ = self._channel.link.call("process.read", self._params)
        try:
            chunk = await self._channel.result(reply)
        except BaseException as error:
            if not isinstance(error, Exception):
                self._unclaimed.append(reply)
            raise
        return chunk and _wire.decode(Chunk, chunk)

    async def stream(self) -> AsyncIterator[Chunk]:
        """The output, as it is written."""
        while chunk := await self.read():
            yield chunk

    async def write(self, data: bytes | str) -> None:
        """Writes to its standard input, and waits while that is full."""
        data = _wire.to_bytes(data)
        starts = range(0, len(data), PIECE)
        await self._write({"data": _wire.to_base64(data[at : at + PIECE])} for at in starts)

    async def close_stdin(self) -> None:
        """Ends its input. On a terminal this types Ctrl-D."""
        await self._write([{"close": True}])

    async def _write(self, calls: Iterable[dict[str, object]]) -> None:
        written = Reply()
        with self._lock:
            last, self._written = self._written, written
        try:
            await self._channel.result(last)
            for params in calls:
                last, _ = self._channel.link.call("process.write", {**self._params, **params})
                await self._channel.result(last)
        finally:
            last.add_done_callback(lambda _: written.set_result({"result": None}))

    async def resize(self, rows: int, columns: int) -> None:
        """Changes the size of its terminal."""
        terminal = {"rows": rows, "columns": columns}
        await self._channel.call("process.resize", {**self._params, "terminal": terminal})

    async def kill(self, signal: int | None = None) -> None:
        """Kills it with all that it has started, or only sends `signal` to its process group."""
        if self._release.alive:
            await self._channel.call("process.kill", {**self._params, "signal": signal})

    async def wait(self, timeout: float | None = None) -> RunResult:
        """Waits for its end, or raises TimeoutError. The result has the output that is unread."""
        with self._lock:
            self._ending = self._ending or self._channel.link.call("process.wait", self._params)[0]
        return _wire.decode(RunResult, await self._channel.result(self._ending, timeout))

    async def close(self) -> None:
        """Kills it, and waits until it has gone. Only `wait` is of use afterwards."""
        with contextlib.suppress(SandboxClosedError, SandboxLostError):
            await self.kill()
            await self.wait()
        self._release()

    async def __aenter__(self) -> AsyncProcess:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
