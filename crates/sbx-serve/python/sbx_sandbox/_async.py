"""A sandbox, for asyncio. The blocking one runs this code too."""

from __future__ import annotations

import contextlib
import copy
import io
import os
from collections.abc import Awaitable, Callable, Generator, Sequence
from typing import IO, TYPE_CHECKING, Any, cast

from . import _wire
from ._channel import Channel
from ._errors import SandboxClosedError, SandboxLostError
from ._link import Callback, Link, LocalLink
from ._process import PIECE, AsyncProcess
from ._types import (
    Applied,
    ApplyOptions,
    Change,
    CommandOptions,
    FileInfo,
    Options,
    RunResult,
    SandboxInfo,
    StrPath,
    TerminalSize,
)

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class AsyncSandbox:
    """A sandbox that keeps its files, loopback and background processes between commands.

    It takes every option of `sbx run`, as a configuration file names it. `on_ask` is given each
    host that no rule allows, and returns whether it may be reached. `on_notice` is given each
    warning and network denial, which are otherwise logged; it must not call the sandbox.
    """

    _blocks = False
    #: Its engine, its folders and how well it keeps each guarantee, once it is open.
    info: SandboxInfo

    def __init__(
        self,
        *,
        on_ask: Callable[[str], bool | Awaitable[bool]] | None = None,
        on_notice: Callable[[str], object] | None = None,
        **options: Unpack[Options],
    ) -> None:
        if on_ask:
            options.setdefault("ask", True)
        self._options, self._callbacks = options, (on_ask, on_notice)
        self._channel: Channel | None = None

    def _connect(self, on_ask: Callback | None, on_notice: Callback | None) -> Link:
        return LocalLink(on_ask, on_notice)

    async def open(self) -> Self:
        """Starts it. So do `await sandbox` and `async with sandbox`."""
        if not self._channel:
            on_ask, on_notice = self._callbacks
            if on_ask and not self._blocks:
                on_ask = _on_this_loop(on_ask)
            link = self._connect(on_ask, on_notice)
            channel = Channel(link, self._blocks)
            reply, _ = link.call("sandbox.open", {"options": self._options})
            info = await channel.acquire(reply, lambda _: link.notify("sandbox.close", {}))
            self.info, self._channel = _wire.decode(SandboxInfo, info), channel
        return self

    async def close(self) -> None:
        """Ends it with everything in it. A named instance only loses this sandbox's commands."""
        if self._channel:
            with contextlib.suppress(SandboxLostError):
                await self._call("sandbox.close")

    def __await__(self) -> Generator[Any, None, Self]:
        return self.open().__await__()

    async def __aenter__(self) -> Self:
        return await self.open()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _opened(self) -> Channel:
        if not self._channel:
            hint = "await it, or enter it with `async with`"
            raise SandboxClosedError("closed", "the sandbox is not open", hint)
        return self._channel

    def _for_asyncio(self) -> Self:
        """The same sandbox, where this one blocks."""
        twin = copy.copy(self)
        twin._channel = Channel(self._opened().link, blocks=False)
        return twin

    async def _call(self, method: str, /, **params: object) -> Any:
        return await self._opened().call(method, params)

    async def run(
        self,
        command: str | Sequence[StrPath],
        *,
        stdin: bytes | str | None = None,
        **options: Unpack[CommandOptions],
    ) -> RunResult:
        """Runs a shell script, or a list as an argv. A failure or timeout is in the result."""
        data = _wire.to_base64(_wire.to_bytes(stdin or b""))
        result = await self._call("command.run", command=command, options=options, stdin=data)
        return _wire.decode(RunResult, result)

    async def spawn(
        self,
        command: str | Sequence[StrPath],
        *,
        terminal: TerminalSize | None = None,
        **options: Unpack[CommandOptions],
    ) -> AsyncProcess:
        """Starts a command, with pipes or on a terminal."""
        channel = self._opened()

        def discard(number: int) -> None:
            channel.link.notify("process.release", {"process": number, "kill": True})

        params = {"command": command, "options": options, "terminal": terminal}
        reply, _ = channel.link.call("process.spawn", params)
        return AsyncProcess(channel, await channel.acquire(reply, discard))

    async def read(
        self, path: StrPath, *, offset: int = 0, size: int | None = None, user: str | None = None
    ) -> bytes:
        """A file's content, or at most `size` bytes of it."""
        content = io.BytesIO()
        await self.download(path, content, offset=offset, size=size, user=user)
        return content.getvalue()

    async def download(
        self,
        path: StrPath,
        to: IO[bytes],
        *,
        offset: int = 0,
        size: int | None = None,
        user: str | None = None,
    ) -> None:
        """As `read`, into an open file and in bounded memory."""
        end = None if size is None else offset + size
        while True:
            wanted = PIECE if end is None else min(PIECE, end - offset)
            piece = await self._call(
                "file.read", path=path, offset=offset, size=wanted, user=user, attach=True
            )
            to.write(piece)
            offset += len(piece)
            if len(piece) < wanted or offset == end:
                return

    async def write(
        self,
        path: StrPath,
        data: bytes | str | IO[bytes] | IO[str],
        *,
        append: bool = False,
        mode: int | None = None,
        user: str | None = None,
    ) -> None:
        """Writes a file in place, and makes the folders above it."""
        is_whole = isinstance(data, str | bytes | bytearray | memoryview)
        source: Any = io.BytesIO(_wire.to_bytes(cast(bytes, data))) if is_whole else data
        piece = source.read(PIECE)
        while True:
            following = source.read(PIECE) if piece else b""
            # Its owner must be able to write the rest.
            bits = mode | 0o200 if mode is not None and following else mode
            await self._call(
                "file.write",
                path=path,
                attachment=_wire.to_bytes(piece),
                append=append,
                mode=bits,
                user=user,
            )
            if not following:
                return
            piece, append = following, True

    async def stat(self, path: StrPath, *, user: str | None = None) -> FileInfo:
        """Describes what `path` leads to."""
        return _wire.decode(FileInfo, await self._call("file.stat", path=path, user=user))

    async def listdir(self, path: StrPath = ".", *, user: str | None = None) -> list[FileInfo]:
        """A folder's entries, by name."""
        return _wire.decode(list[FileInfo], await self._call("file.list", path=path, user=user))

    async def mkdir(self, path: StrPath, *, user: str | None = None) -> None:
        """Makes a folder and those above it, unless they are there."""
        await self._call("file.mkdir", path=path, user=user)

    async def remove(
        self, path: StrPath, *, recursive: bool = False, user: str | None = None
    ) -> None:
        """Removes a file, a link or a folder, which must be empty unless `recursive`."""
        await self._call("file.remove", path=path, recursive=recursive, user=user)

    async def rename(self, path: StrPath, to: StrPath, *, user: str | None = None) -> None:
        """Moves a file or folder, and replaces what is at `to`."""
        try:
            await self._call("file.rename", path=path, to=to, user=user)
        except OSError as error:
            error.filename2 = os.fspath(to)
            raise

    async def changes(self, paths: Sequence[StrPath] | None = None) -> list[Change]:
        """The changes that are held for review, at and below `paths` if given."""
        return _wire.decode(list[Change], await self._call("changes.list", paths=paths))

    async def diff(self, paths: Sequence[StrPath] | None = None) -> bytes:
        """Those changes as a patch."""
        return _wire.decode(bytes, await self._call("changes.diff", paths=paths))

    async def apply(
        self, paths: Sequence[StrPath] | None = None, **options: Unpack[ApplyOptions]
    ) -> Applied:
        """Writes them to the project. Under `cow`, the sandbox then starts afresh."""
        return _wire.decode(
            Applied, await self._call("changes.apply", paths=paths, options=options)
        )

    async def discard(self, paths: Sequence[StrPath] | None = None) -> None:
        """Drops them. Under `cow`, the sandbox then starts afresh."""
        await self._call("changes.discard", paths=paths)

    async def snapshot(self, name: str) -> None:
        """Keeps the workspace as it is now. Its processes end."""
        await self._call("workspace.snapshot", name=name)

    async def restore(self, name: str) -> None:
        """Puts the workspace back as it was at a snapshot. Its processes end."""
        await self._call("workspace.restore", name=name)

    async def fork(self, name: str, *, snapshot: str | None = None) -> None:
        """Makes the workspace `name` from a snapshot, or else ends the processes and copies this."""
        await self._call("workspace.fork", name=name, snapshot=snapshot)


def _on_this_loop(ask: Callable[[str], bool | Awaitable[bool]]) -> Callable[[str], bool]:
    """`ask`, for another thread to call. What it awaits runs on the loop that is running now."""
    import asyncio

    loop = asyncio.get_running_loop()

    async def awaited(answer: Awaitable[bool]) -> bool:
        return await answer

    def blocking(host: str) -> bool:
        answer = ask(host)
        if isinstance(answer, Awaitable):
            return asyncio.run_coroutine_threadsafe(awaited(answer), loop).result()
        return answer

    return blocking
