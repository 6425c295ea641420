"""The sandbox type `sbx-sandbox` for Inspect. Each sample gets a sandbox in an empty folder.

Its configuration is the path of an `sbx.toml`, or an `SbxConfig`.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, Literal, cast, overload

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUserUnsupportedError,
    sandboxenv,
)
from pydantic import BaseModel

from . import AsyncSandbox, Options, SandboxError
from ._defaults import temporary_unless_placed


class SbxConfig(BaseModel, extra="allow", frozen=True):
    """The options of a `Sandbox`: `SbxConfig(image="python:3.13", map_users=True)`."""

    def __hash__(self) -> int:
        return hash(frozenset(self.model_dump()))


@sandboxenv(name="sbx-sandbox")
class SbxSandboxEnvironment(SandboxEnvironment):
    def __init__(self, sandbox: AsyncSandbox) -> None:
        super().__init__()
        self.sandbox = sandbox

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return SbxConfig(**config)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        given = config.model_dump() if isinstance(config, BaseModel) else {"config": config}
        options = temporary_unless_placed(cast(Options, given))
        return {"default": cls(await AsyncSandbox(**options))}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await environment.as_type(cls).sandbox.close()

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        try:
            with _user_errors():
                result = await self.sandbox.run(
                    cmd, stdin=input or b"", cwd=cwd, env=env, user=user, timeout=timeout
                )
        except (FileNotFoundError, NotADirectoryError) as error:
            return ExecResult(False, 127, "", str(error))
        stdout, stderr = (it.decode(errors="replace") for it in (result.stdout, result.stderr))
        if result.status == "timed_out":
            raise SandboxTimeoutError("The command timed out", stdout + stderr, reason="command")
        if result.truncated:
            limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
            raise OutputLimitExceededError("sbx's max_output", (stdout + stderr)[-limit:])
        return ExecResult(result.exit_code == 0, result.exit_code, stdout, stderr)

    async def write_file(
        self, file: str, contents: str | bytes, *, user: str | None = None
    ) -> None:
        with _user_errors():
            await self.sandbox.write(file, contents, user=user)

    @overload
    async def read_file(
        self, file: str, text: Literal[True] = True, *, user: str | None = None
    ) -> str: ...

    @overload
    async def read_file(
        self, file: str, text: Literal[False], *, user: str | None = None
    ) -> bytes: ...

    async def read_file(
        self, file: str, text: bool = True, *, user: str | None = None
    ) -> str | bytes:
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        with _user_errors():
            content = await self.sandbox.read(file, size=limit + 1, user=user)
        if len(content) > limit:
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return content.decode() if text else content

    def default_polling_interval(self) -> float:
        return 0.2


@contextlib.contextmanager
def _user_errors() -> Iterator[None]:
    try:
        yield
    except SandboxError as error:
        if error.kind == "user":
            raise SandboxUserUnsupportedError(str(error)) from error
        raise
