"""Making calls, in the same code with and without an event loop."""

import concurrent.futures
import contextlib
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, TypeVar, cast

from ._connection import Reply
from ._errors import exception
from ._link import Link

T = TypeVar("T")


class Channel:
    """If it `blocks`, its coroutines never suspend, and `finish` runs them."""

    def __init__(self, link: Link, blocks: bool) -> None:
        self.link, self.blocks = link, blocks

    async def result(self, reply: Reply, timeout: float | None = None) -> Any:
        """The call goes on past a timeout or a cancellation."""
        if self.blocks:
            with contextlib.suppress(concurrent.futures.TimeoutError):
                reply.exception(timeout)
        else:
            # It is slow to import, and most callers do without.
            import asyncio

            waiter = asyncio.wrap_future(reply)
            # Its error is raised below, or by nobody.
            waiter.add_done_callback(lambda it: it.exception())
            await asyncio.wait([waiter], timeout=timeout)
        if not reply.done():
            raise TimeoutError(f"it has not ended in {timeout} seconds")
        response = reply.result()
        if "error" in response:
            raise exception(response["error"])
        return response["result"]

    async def call(self, method: str, params: Mapping[str, Any]) -> Any:
        reply, cancel = self.link.call(method, params)
        try:
            return await self.result(reply)
        finally:
            # Ctrl-C, or the task's cancellation.
            if not reply.done():
                cancel()

    async def acquire(self, reply: Reply, release: Callable[[Any], object]) -> Any:
        """As `result`. What arrives after the caller has given up is released."""

        def release_late(reply: Reply) -> None:
            if not reply.exception() and "result" in reply.result():
                release(reply.result()["result"])

        try:
            return await self.result(reply)
        except BaseException:
            reply.add_done_callback(release_late)
            raise


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    raise AssertionError("a blocking call has suspended")
