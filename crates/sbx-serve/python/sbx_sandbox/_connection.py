"""One `sbx serve`, and the threads that talk to it."""

import contextlib
import itertools
import json
import logging
import os
import queue
import socket
import subprocess
import threading
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from typing import Any, BinaryIO

from . import _binary, _wire
from ._errors import SandboxError, lost

log = logging.getLogger("sbx_sandbox")

# A whole response, with its result or its error.
Reply = Future[dict[str, Any]]


class Connection:
    """Its methods never block, and all but `call` are safe in a finalizer."""

    def __init__(self) -> None:
        program = _binary.find()
        # Unlike a pipe, it can be shut though a forked process has a copy.
        self._socket, far = socket.socketpair()
        self._socket.setblocking(True)
        far.setblocking(True)
        try:
            # In a session of its own, so that Ctrl-C reaches Python alone.
            with far:
                self._server = subprocess.Popen(
                    [program, "serve"],
                    stdin=far.fileno(),
                    stdout=far.fileno(),
                    start_new_session=True,
                )
        except OSError as error:
            hint = "reinstall sbx-sandbox, or check SBX_BINARY"
            raise SandboxError("setup", f"cannot start {program}: {error}", hint) from error
        self._ids = itertools.count()
        self._waiting: dict[int, Reply] = {}
        self._lines: queue.SimpleQueue[list[bytes] | None] = queue.SimpleQueue()
        self.is_lost = False
        # By the number of a sandbox.
        self.on_ask: dict[int, Callable[[str], object]] = {}
        self.on_notice: dict[int, Callable[[str], object]] = {}
        # A write from the caller's own thread could be cut in two by Ctrl-C.
        for work in self._write, self._read:
            threading.Thread(target=work, name="sbx", daemon=True).start()

    def call(self, method: str, params: Mapping[str, Any]) -> tuple[int, Reply]:
        number, reply = next(self._ids), Reply()
        line = _wire.encode({"id": number, "method": method}, params)
        # From now on nobody but the reader can complete it.
        reply.set_running_or_notify_cancel()
        self._waiting[number] = reply
        self._lines.put(line)
        if self.is_lost:
            self._fail(number)
        return number, reply

    def notify(self, method: str, params: Mapping[str, Any]) -> None:
        self._lines.put(_wire.encode({"method": method}, params))

    def close(self) -> None:
        self._lines.put(None)

    def wait(self) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._server.wait(30)

    def disown(self) -> None:
        """In a forked child, where the server is the parent's."""
        self.is_lost = True
        self._server.returncode = 0
        if (descriptor := self._socket.detach()) >= 0:
            os.close(descriptor)

    def _write(self) -> None:
        with contextlib.suppress(OSError):
            while parts := self._lines.get():
                while parts:
                    self._socket.sendall(parts.pop(0))
            self._socket.shutdown(socket.SHUT_WR)

    def _read(self) -> None:
        try:
            with open(self._socket.fileno(), "rb", 1 << 16, closefd=False) as lines:
                while message := _next_message(lines):
                    self._receive(message)
                    del message
        except ConnectionError:
            pass
        finally:
            self.is_lost = True
            self.close()
            self._server.wait()
            for number in list(self._waiting):
                self._fail(number)
            self._socket.close()

    def _fail(self, number: int) -> None:
        if reply := self._waiting.pop(number, None):
            reply.set_exception(lost("sbx serve has ended, or belongs to the parent of a fork"))

    def _receive(self, message: dict[str, Any]) -> None:
        match message.get("method"):
            case None:
                if reply := self._waiting.pop(message["id"], None):
                    reply.set_result(message)
            case "notice":
                params = message["params"]
                _guarded(self.on_notice.get(params["sandbox"], _log_notice), params["text"])
            case "ask":
                # The answer may take a person's time, or calls of its own.
                threading.Thread(target=self._answer, args=[message], daemon=True).start()

    def _answer(self, question: dict[str, Any]) -> None:
        params = question["params"]
        ask = self.on_ask.get(params["sandbox"])
        answer = ask and _guarded(ask, params["host"])
        if isinstance(answer, Awaitable):
            log.error("sbx: only a local AsyncSandbox awaits on_ask, so the answer is no")
        is_allowed = bool(answer) and not isinstance(answer, Awaitable)
        self._lines.put(_wire.encode({"id": question["id"], "result": is_allowed}))


def _next_message(lines: BinaryIO) -> dict[str, Any] | None:
    """None at the end, or where the server's death has cut one short."""
    if not (line := lines.readline()).endswith(b"\n"):
        return None
    message: dict[str, Any] = json.loads(line)
    if "attachment" in message:
        message["result"] = lines.read(message["attachment"])
        if len(message["result"]) < message["attachment"]:
            return None
    return message


def _log_notice(text: str) -> None:
    log.warning("sbx: %s", text)


def _guarded(callback: Callable[[str], object], text: str) -> object:
    try:
        return callback(text)
    except BaseException:
        log.exception("sbx: a callback has failed")
        return None
