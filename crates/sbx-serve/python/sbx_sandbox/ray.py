"""Sandboxes on a Ray cluster whose nodes have this package.

Ray places each by its `cpus` and `memory`. Paths are the node's, and a sandbox that names no
project gets an empty one.
"""

from __future__ import annotations

import asyncio
import math
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import ray
from ray.exceptions import NodeDiedError, RayActorError, RayTaskError, WorkerCrashedError

import sbx_sandbox

from ._connection import Reply
from ._defaults import temporary_unless_placed
from ._errors import SandboxLostError, lost
from ._link import Callback, Link, LocalLink
from ._types import Options

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")
R = TypeVar("R")

_LOSSES = (NodeDiedError, RayActorError, WorkerCrashedError, ray.exceptions.ObjectLostError)


def _resources(options: Options) -> dict[str, Any]:
    cpus = options.get("cpus") or 1
    # Ray only takes fractions below one.
    resources: dict[str, Any] = {"num_cpus": math.ceil(cpus) if cpus > 1 else cpus}
    # A size that is not understood here is refused by sbx, with its reason.
    if size := re.fullmatch(r"\s*(\d+\.?\d*)\s*([kmgt]?)i?b?\s*", str(options.get("memory")), re.I):
        resources["memory"] = int(float(size[1]) * 1024 ** " kmgt".index(size[2].lower() or " "))
    return resources


class _Host:
    """The actor of one sandbox. When it dies, its server's pipe closes and the sandbox ends."""

    def __init__(self, on_ask: Callback | None, on_notice: Callback | None) -> None:
        self._link = LocalLink(on_ask, on_notice)

    async def call(self, method: str, params: Mapping[str, Any]) -> dict[str, Any]:
        reply, cancel = self._link.call(method, params)
        try:
            return await asyncio.shield(asyncio.wrap_future(reply))
        finally:
            if not reply.done():
                cancel()


class _ActorLink:
    def __init__(
        self, options: Options, on_ask: Callback | None, on_notice: Callback | None
    ) -> None:
        host: Any = ray.remote(_Host)
        self._actor = host.options(**_resources(options)).remote(on_ask, on_notice)

    def call(self, method: str, params: Mapping[str, Any]) -> tuple[Reply, Callable[[], object]]:
        reply = Reply()
        reply.set_running_or_notify_cancel()
        if not (actor := self._actor):
            data = {"kind": "closed", "hint": "open another"}
            refusal = {"error": {"message": "the sandbox is not open", "data": data}}
            reply.set_result({"result": None} if method == "sandbox.close" else refusal)
            return reply, lambda: None

        def settle(done: Reply) -> None:
            error = done.exception()
            is_refused = method == "sandbox.open" and (error or "error" in done.result())
            if method == "sandbox.close" or is_refused:
                # Ray ends an actor that has no handle, and frees its resources.
                self._actor = None
            if error:
                reply.set_exception(_translated(error))
            else:
                reply.set_result(done.result())

        reference = actor.call.remote(method, params)
        del actor
        reference.future().add_done_callback(settle)
        return reply, lambda: ray.cancel(reference)

    def notify(self, method: str, params: Mapping[str, Any]) -> None:
        if ray.is_initialized():
            self.call(method, params)


def _translated(error: BaseException) -> BaseException:
    if isinstance(error, RayTaskError):
        return error.cause
    if isinstance(error, _LOSSES):
        loss = lost("the sandbox's node or worker has died")
        loss.__cause__ = error
        return loss
    return error


class AsyncSandbox(sbx_sandbox.AsyncSandbox):
    """As `sbx_sandbox.AsyncSandbox`, on a node. The callbacks run there, and are not awaited."""

    def _connect(self, on_ask: Callback | None, on_notice: Callback | None) -> Link:
        self._options = temporary_unless_placed(self._options)
        return _ActorLink(self._options, *self._callbacks)


class Sandbox(sbx_sandbox.Sandbox):
    """As `sbx_sandbox.Sandbox`, on a node. The callbacks run there."""

    _async = AsyncSandbox


@ray.remote
def _in_sandbox(task: Callable[[sbx_sandbox.Sandbox, T], R], item: T, options: Options) -> R:
    with sbx_sandbox.Sandbox(**options) as sandbox:
        return task(sandbox, item)


def _show_bar(done: int, total: int) -> None:
    if total and sys.stderr.isatty():
        bar = "=" * (30 * done // total)
        print(f"\rsbx: [{bar:30}] {done}/{total}", end="\n" * (done == total), file=sys.stderr)


def map(
    task: Callable[[sbx_sandbox.Sandbox, T], R],
    items: Iterable[T],
    *,
    retries: int = 3,
    progress: Callable[[int, int], object] | None = None,
    **options: Unpack[Options],
) -> list[R]:
    """Calls `task(sandbox, item)` on the cluster with a fresh sandbox for each item, in order.

    A task whose node or server is lost starts again, up to `retries` times. Any other error ends
    the map. `progress` is given how many are done and how many there are; by default a terminal
    shows a bar.
    """
    options = temporary_unless_placed(options)
    remote: Any = _in_sandbox.options(
        max_retries=retries, retry_exceptions=[SandboxLostError], **_resources(options)
    )
    shared = ray.put(task)
    references = [remote.remote(shared, item, options) for item in items]
    waiting, show = references, progress or _show_bar
    try:
        show(0, len(references))
        while waiting:
            done, waiting = ray.wait(waiting, num_returns=min(len(waiting), 256), timeout=0.1)
            if done:
                ray.get(done)
                show(len(references) - len(waiting), len(references))
        return ray.get(references)
    except ray.exceptions.RayError as error:
        raise _translated(error) from error
    finally:
        for reference in waiting:
            ray.cancel(reference)
