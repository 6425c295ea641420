"""A sandbox whose calls block. Any number of threads may share one."""

from __future__ import annotations

import functools
from collections.abc import Callable, Coroutine, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from ._async import AsyncSandbox
from ._channel import finish
from ._errors import exception
from ._link import current_server
from ._process import AsyncProcess
from ._types import (
    Chunk,
    CommandOptions,
    Options,
    PolicyOptions,
    SandboxInfo,
    StrPath,
    TerminalSize,
)

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

P = ParamSpec("P")
R = TypeVar("R")


def _blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, R]],
) -> Callable[Concatenate[Any, P], R]:
    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return finish(method(self._inner, *args, **kwargs))

    return call


class Process:
    """A running command. Leaving its `with` block kills it; dropping it does not."""

    def __init__(self, inner: AsyncProcess) -> None:
        self._inner = inner

    read = _blocking(AsyncProcess.read)
    write = _blocking(AsyncProcess.write)
    close_stdin = _blocking(AsyncProcess.close_stdin)
    resize = _blocking(AsyncProcess.resize)
    kill = _blocking(AsyncProcess.kill)
    wait = _blocking(AsyncProcess.wait)
    close = _blocking(AsyncProcess.close)

    def stream(self) -> Iterator[Chunk]:
        """The output, as it is written."""
        while chunk := self.read():
            yield chunk

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Sandbox:
    """A sandbox that keeps its files, loopback and background processes between commands.

    It takes every option of `sbx run`, as a configuration file names it. `on_ask` is given each
    host that no rule allows, and returns whether it may be reached. `on_notice` is given each
    warning and network denial, which are otherwise logged; it must not call the sandbox.
    """

    _async = AsyncSandbox

    def __init__(
        self,
        *,
        on_ask: Callable[[str], bool] | None = None,
        on_notice: Callable[[str], object] | None = None,
        **options: Unpack[Options],
    ) -> None:
        self._inner = self._async(on_ask=on_ask, on_notice=on_notice, **options)
        self._inner._blocks = True
        finish(self._inner.open())

    @property
    def info(self) -> SandboxInfo:
        """Its engine, its folders and how well it keeps each guarantee."""
        return self._inner.info

    close = _blocking(AsyncSandbox.close)
    run = _blocking(AsyncSandbox.run)
    read = _blocking(AsyncSandbox.read)
    download = _blocking(AsyncSandbox.download)
    write = _blocking(AsyncSandbox.write)
    stat = _blocking(AsyncSandbox.stat)
    listdir = _blocking(AsyncSandbox.listdir)
    mkdir = _blocking(AsyncSandbox.mkdir)
    remove = _blocking(AsyncSandbox.remove)
    rename = _blocking(AsyncSandbox.rename)
    changes = _blocking(AsyncSandbox.changes)
    diff = _blocking(AsyncSandbox.diff)
    apply = _blocking(AsyncSandbox.apply)
    discard = _blocking(AsyncSandbox.discard)
    snapshot = _blocking(AsyncSandbox.snapshot)
    restore = _blocking(AsyncSandbox.restore)
    fork = _blocking(AsyncSandbox.fork)

    def spawn(
        self,
        command: str | Sequence[StrPath],
        *,
        terminal: TerminalSize | None = None,
        **options: Unpack[CommandOptions],
    ) -> Process:
        """Starts a command, with pipes or on a terminal."""
        return Process(finish(self._inner.spawn(command, terminal=terminal, **options)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def create_workspace(
    name: str, *, path: StrPath | None = None, **options: Unpack[PolicyOptions]
) -> None:
    """Creates a workspace, which keeps its root and files. The options become its stored policy."""
    _call("workspace.create", name=name, path=path, options=options)


def remove_workspace(name: str) -> None:
    """Deletes the workspace NAME with its files, or the snapshot NAME@SNAPSHOT."""
    _call("workspace.remove", name=name)


def _call(method: str, /, **params: object) -> None:
    server = current_server()
    if error := server.connection.call(method, params)[1].result().get("error"):
        raise exception(error)
