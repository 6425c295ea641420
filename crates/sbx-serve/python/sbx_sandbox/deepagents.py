"""A backend for deepagents: `create_deep_agent(backend=SbxSandbox(project="."))`."""

from __future__ import annotations

import asyncio
import uuid
from typing import TYPE_CHECKING, Any

from deepagents.backends.protocol import (
    EditResult,
    ExecuteResponse,
    FileDownloadResponse,
    FileOperationError,
    FileUploadResponse,
)
from deepagents.backends.sandbox import BaseSandbox

from . import AsyncSandbox, Options, Sandbox, SandboxError
from ._channel import finish

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_ERRORS: dict[type[OSError], FileOperationError] = {
    FileNotFoundError: "file_not_found",
    IsADirectoryError: "is_directory",
    NotADirectoryError: "invalid_path",
    PermissionError: "permission_denied",
}


class SbxSandbox(BaseSandbox):
    """Runs an agent's commands and file tools in `box`, or in a new sandbox with these options.

    A command has the option `timeout`, or else `default_timeout` seconds, unless the model asks.
    """

    def __init__(
        self,
        box: Sandbox | None = None,
        /,
        *,
        default_timeout: float | None = 120,
        **options: Unpack[Options],
    ) -> None:
        if box and options:
            raise TypeError("give a sandbox or its options, not both")
        self.sandbox = box or Sandbox(**options)
        self._timeout = None if options.get("timeout") else default_timeout
        self._id = f"sbx-{uuid.uuid4()}"

    @property
    def id(self) -> str:
        return self._id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return finish(self._execute(self.sandbox._inner, command, timeout))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return await self._execute(self.sandbox._inner._for_asyncio(), command, timeout)

    async def _execute(
        self, box: AsyncSandbox, command: str, timeout: int | None
    ) -> ExecuteResponse:
        # To deepagents, zero means none.
        seconds = self._timeout if timeout is None else timeout or None
        try:
            result = await box.run(command, timeout=seconds, merge_output=True)
        except SandboxError as error:
            # What the model has written is for the model to correct.
            if error.kind != "invalid":
                raise
            return ExecuteResponse(f"[sbx: {error}]", 125)
        # The model sees nothing but this text.
        notes = [f"denied: {it.kind} {it.target}" for it in result.denials if result.exit_code]
        if result.status not in ("exited", "signaled"):
            notes.append(result.status.replace("_", " "))
        output = result.stdout.decode(errors="replace") + "".join(f"\n[sbx: {it}]" for it in notes)
        return ExecuteResponse(output, result.exit_code, result.truncated)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        if not _is_valid(path):
            return FileUploadResponse(path, "invalid_path")
        try:
            self.sandbox.write(path, content)
        except OSError as error:
            return FileUploadResponse(path, _ERRORS.get(type(error), str(error)))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        if not _is_valid(path):
            return FileDownloadResponse(path, error="invalid_path")
        try:
            return FileDownloadResponse(path, self.sandbox.read(path))
        except OSError as error:
            return FileDownloadResponse(path, error=_ERRORS.get(type(error), str(error)))

    # deepagents stages a long edit in /tmp, which landlock closes. A script can be long there.
    def _edit_via_upload(self, *args: Any, **kwargs: Any) -> EditResult:
        has_tmp = self.sandbox.info.engine != "landlock"
        return (super()._edit_via_upload if has_tmp else self._edit_inline)(*args, **kwargs)

    async def _aedit_via_upload(self, *args: Any, **kwargs: Any) -> EditResult:
        return await asyncio.to_thread(self._edit_via_upload, *args, **kwargs)

    def close(self) -> None:
        self.sandbox.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _is_valid(path: str) -> bool:
    return path.startswith("/") and "\0" not in path
