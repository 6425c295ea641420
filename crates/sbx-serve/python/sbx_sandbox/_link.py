"""The way to one sandbox. Sandboxes that are opened in the same surroundings share a server."""

import atexit
import itertools
import os
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from ._connection import Connection, Reply

Callback = Callable[[str], object]


class Link(Protocol):
    """Dropping it closes the sandbox."""

    def call(self, method: str, params: Mapping[str, Any]) -> tuple[Reply, Callable[[], object]]:
        """Gives the reply, and a way to cancel the call."""

    def notify(self, method: str, params: Mapping[str, Any]) -> None:
        """As `call`, with no reply. It is safe in a finalizer."""


class Server:
    """It ends with the last sandbox that has it, once a newer one has taken its place."""

    def __init__(self, surroundings: object) -> None:
        self.surroundings = surroundings
        self.connection = Connection()
        _connections.add(self.connection)
        weakref.finalize(self, self.connection.close).atexit = False


_lock = threading.Lock()
_current: Server | None = None
_connections: weakref.WeakSet[Connection] = weakref.WeakSet()
_numbers = itertools.count()


def current_server() -> Server:
    """One that has this process's variables and folder, as they are now."""
    global _current
    surroundings = dict(os.environb), os.getcwd(), os.stat(".").st_ino
    with _lock:
        if not _current or _current.connection.is_lost or _current.surroundings != surroundings:
            _current = Server(surroundings)
        return _current


class LocalLink:
    def __init__(self, on_ask: Callback | None, on_notice: Callback | None) -> None:
        self._server, self._number = current_server(), next(_numbers)
        connection = self._connection = self._server.connection
        if on_ask:
            connection.on_ask[self._number] = on_ask
        if on_notice:
            connection.on_notice[self._number] = on_notice
        weakref.finalize(self, _forget, connection, self._number).atexit = False

    def call(self, method: str, params: Mapping[str, Any]) -> tuple[Reply, Callable[[], object]]:
        number, reply = self._connection.call(method, {"sandbox": self._number, **params})
        return reply, lambda: self._connection.notify("cancel", {"id": number})

    def notify(self, method: str, params: Mapping[str, Any]) -> None:
        self._connection.notify(method, {"sandbox": self._number, **params})


def _forget(connection: Connection, number: int) -> None:
    connection.notify("sandbox.close", {"sandbox": number})
    connection.on_ask.pop(number, None)
    connection.on_notice.pop(number, None)


@atexit.register
def _close_all() -> None:
    """Waits, so that caches are kept and temporary projects are gone when Python is."""
    for connection in list(_connections):
        connection.close()
        connection.wait()


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    for connection in _connections:
        connection.disown()


os.register_at_fork(after_in_child=_after_fork)
