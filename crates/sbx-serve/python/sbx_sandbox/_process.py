"""A command that runs in the background."""

from __future__ import annotations

import collections
import contextlib
import weakref
from collections.abc import AsyncIterator

from . import _wire
from ._channel import Channel
from ._connection import Reply
from ._errors import SandboxClosedError
from ._types import Chunk, RunResult

# The most data in one call.
PIECE = 2 << 20


class AsyncProcess:
    """A running command. Leaving its `async with` block kills it; dropping it does not."""

    def __init__(self, channel: Channel, number: int) -> None:
        self._channel, self._params = channel, {"process": number}
        # Reads whose callers have given up, and whose output must not be lost.
        self._unclaimed: collections.deque[Reply] = collections.deque()
        self._result: RunResult | None = None
        weakref.finalize(self, channel.link.notify, "process.release", self._params).atexit = False

    async def read(self) -> Chunk | None:
        """The next piece of output, or None at its end. The command waits for a slow reader."""
        try:
            reply = self._unclaimed.popleft()
        except IndexError:
            reply, _ = self._channel.link.call("process.read", self._params)
        try:
            chunk = await self._channel.result(reply)
        except BaseException:
            self._unclaimed.append(reply)
            raise
        return chunk and _wire.decode(Chunk, chunk)

    async def stream(self) -> AsyncIterator[Chunk]:
        """The output, as it is written."""
        while chunk := await self.read():
            yield chunk

    async def write(self, data: bytes | str) -> None:
        """Writes to its standard input, and waits while that is full."""
        view = memoryview(data.encode() if isinstance(data, str) else data)
        for start in range(0, len(view), PIECE):
            piece = bytes(view[start : start + PIECE])
            await self._channel.call("process.write", {**self._params, "data": piece})

    async def close_stdin(self) -> None:
        """Ends its input. On a terminal this types Ctrl-D."""
        await self._channel.call("process.write", {**self._params, "close": True})

    async def resize(self, rows: int, columns: int) -> None:
        """Changes the size of its terminal."""
        terminal = {"rows": rows, "columns": columns}
        await self._channel.call("process.resize", {**self._params, "terminal": terminal})

    async def kill(self, signal: int | None = None) -> None:
        """Kills it with all that it has started, or only sends `signal` to its process group."""
        await self._channel.call("process.kill", {**self._params, "signal": signal})

    async def wait(self) -> RunResult:
        """Waits for its end. If no output has been read, the result has the last 4 MiB of it."""
        if not self._result:
            result = await self._channel.call("process.wait", self._params)
            self._result = _wire.decode(RunResult, result)
        return self._result

    async def close(self) -> None:
        """Kills it, and waits until it has gone."""
        with contextlib.suppress(SandboxClosedError):
            await self.kill()
            await self.wait()

    async def __aenter__(self) -> AsyncProcess:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
