"""A sandbox client for the OpenAI Agents SDK: `SandboxRunConfig(client=SbxSandboxClient())`.

Each session gets a sandbox in an empty folder, which the SDK fills from its manifest or snapshot.
"""

from __future__ import annotations

import io
import shlex
import uuid
from pathlib import Path
from typing import IO, TYPE_CHECKING, Literal, cast

from agents.sandbox import Manifest
from agents.sandbox.errors import (
    ExecTimeoutError,
    ExecTransportError,
    WorkspaceArchiveReadError,
    WorkspaceArchiveWriteError,
    WorkspaceReadNotFoundError,
)
from agents.sandbox.session import (
    BaseSandboxClient,
    BaseSandboxSession,
    SandboxSession,
    SandboxSessionState,
)
from agents.sandbox.session.tar_workspace import shell_tar_exclude_args
from agents.sandbox.session.workspace_payloads import coerce_write_payload
from agents.sandbox.snapshot import SnapshotBase, SnapshotSpec, resolve_snapshot
from agents.sandbox.types import ExecResult, User

from . import AsyncSandbox, Options, SandboxError

if TYPE_CHECKING:
    from typing_extensions import Unpack


class SbxSessionState(SandboxSessionState):
    """It holds no option, so that stored state cannot widen a sandbox."""

    type: Literal["sbx"] = "sbx"
    # Otherwise the manifest's root follows the sandbox, since not every engine can move a folder.
    has_own_root: bool = False


class SbxSession(BaseSandboxSession):
    state: SbxSessionState

    def __init__(self, state: SbxSessionState, options: Options) -> None:
        self.state, self._options = state, options
        self._sandbox: AsyncSandbox | None = None

    @property
    def sandbox(self) -> AsyncSandbox:
        if not self._sandbox:
            raise SandboxError("closed", "the session is not running", "start it")
        return self._sandbox

    async def _ensure_backend_started(self) -> None:
        if self._sandbox:
            return
        manifest, options = self.state.manifest, self._options.copy()
        options["temporary"] = True
        if self.state.has_own_root:
            options["workdir"] = manifest.root
        self._sandbox = await AsyncSandbox(**options)
        self.state.manifest = manifest.model_copy(update={"root": self._sandbox.info.workdir})

    async def _shutdown_backend(self) -> None:
        if sandbox := self._sandbox:
            self._sandbox = None
            await sandbox.close()

    async def _after_start_failed(self) -> None:
        await self._shutdown_backend()

    async def running(self) -> bool:
        return self._sandbox is not None

    async def exec(
        self,
        *command: str | Path,
        timeout: float | None = None,
        shell: bool | list[str] = True,
        user: str | User | None = None,
    ) -> ExecResult:
        # A login shell would drop the sandbox's PATH, and the SDK changes users with sudo.
        words = self._prepare_exec_command(
            *command, shell=["sh", "-c"] if shell is True else shell, user=None
        )
        return await self._exec_internal(*words, timeout=timeout, user=user)

    async def _exec_internal(
        self, *command: str | Path, timeout: float | None = None, user: str | User | None = None
    ) -> ExecResult:
        env = await self.state.manifest.environment.resolve()
        try:
            result = await self.sandbox.run(
                command, cwd=self.state.manifest.root, env=env, timeout=timeout, user=_name(user)
            )
        except OSError as error:
            code = 127 if isinstance(error, FileNotFoundError) else 126
            return ExecResult(stdout=b"", stderr=str(error).encode(), exit_code=code)
        except SandboxError as error:
            raise ExecTransportError(command=command, cause=error, message=str(error)) from error
        if result.status == "timed_out":
            raise ExecTimeoutError(command=command, timeout_s=timeout)
        stderr = result.stderr + b"\n[sbx: output was left out]\n" * result.truncated
        return ExecResult(stdout=result.stdout, stderr=stderr, exit_code=result.exit_code)

    async def read(self, path: Path, *, user: str | User | None = None) -> io.IOBase:
        try:
            return io.BytesIO(await self.sandbox.read(self.normalize_path(path), user=_name(user)))
        except FileNotFoundError as error:
            raise WorkspaceReadNotFoundError(path=path, cause=error) from error
        except OSError as error:
            raise WorkspaceArchiveReadError(path=path, cause=error) from error

    async def write(self, path: Path, data: io.IOBase, *, user: str | User | None = None) -> None:
        source = cast(IO[bytes], coerce_write_payload(path=path, data=data).stream)
        try:
            await self.sandbox.write(
                self.normalize_path(path, for_write=True), source, user=_name(user)
            )
        except OSError as error:
            raise WorkspaceArchiveWriteError(path=path, cause=error) from error

    async def persist_workspace(self) -> io.IOBase:
        root, archive, said = self.state.manifest.root, io.BytesIO(), io.BytesIO()
        excluded = " ".join(shell_tar_exclude_args(self._persist_workspace_skip_relpaths()))
        async with await self.sandbox.spawn(f"tar {excluded} -cf - .", cwd=root) as tar:
            async for chunk in tar.stream():
                (archive if chunk.stream == "stdout" else said).write(chunk.data)
            if (await tar.wait()).exit_code:
                raise WorkspaceArchiveReadError(
                    path=Path(root), context={"stderr": said.getvalue()}
                )
        archive.seek(0)
        return archive

    async def hydrate_workspace(self, data: io.IOBase) -> None:
        # It is unpacked inside, where a hostile archive can do no more than a command.
        root, archive = self.state.manifest.root, f".sbx-{uuid.uuid4()}.tar"
        await self.write(Path(archive), data)
        script = f"exec <{shlex.quote(archive)} && rm {shlex.quote(archive)} && tar -xof -"
        result = await self.sandbox.run(script, cwd=root)
        if result.exit_code:
            raise WorkspaceArchiveWriteError(path=Path(root), context={"stderr": result.stderr})


class SbxSandboxClient(BaseSandboxClient[None]):
    """It takes the options of a `Sandbox`, apart from those that name a project."""

    backend_id = "sbx"
    supports_default_options = True

    def __init__(self, **options: Unpack[Options]) -> None:
        # On resuming, the SDK empties the folder.
        if given := {"project", "workspace", "instance"} & options.keys():
            raise TypeError(f"{given.pop()} is not taken here; put the files in the manifest")
        self._options = options

    async def create(
        self,
        *,
        snapshot: SnapshotSpec | SnapshotBase | None = None,
        manifest: Manifest | None = None,
        options: None = None,
    ) -> SandboxSession:
        manifest, session_id = manifest or Manifest(), uuid.uuid4()
        self._validate_manifest_for_create(manifest)
        state = SbxSessionState(
            session_id=session_id,
            manifest=manifest,
            snapshot=resolve_snapshot(snapshot, str(session_id)),
            has_own_root=manifest.root != Manifest().root,
        )
        return await self.resume(state)

    async def resume(self, state: SandboxSessionState) -> SandboxSession:
        if not isinstance(state, SbxSessionState):
            raise TypeError(f"{state.type} is not the state of an sbx session")
        return self._wrap_session(SbxSession(state, self._options))

    async def delete(self, session: SandboxSession) -> SandboxSession:
        await session.shutdown()
        return session

    def deserialize_session_state(self, payload: dict[str, object]) -> SandboxSessionState:
        return self._deserialize_session_state_payload(payload, SbxSessionState)


def _name(user: str | User | None) -> str | None:
    return user.name if isinstance(user, User) else user
