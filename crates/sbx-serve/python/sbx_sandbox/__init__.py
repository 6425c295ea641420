"""Run commands in an OS sandbox."""

from ._async import AsyncSandbox
from ._errors import SandboxClosedError, SandboxError, SandboxLostError
from ._process import AsyncProcess
from ._sync import Process, Sandbox, create_workspace, remove_workspace
from ._types import (
    Applied,
    ApplyOptions,
    Change,
    Chunk,
    CommandOptions,
    Denial,
    FileInfo,
    Options,
    PolicyOptions,
    Rating,
    RunResult,
    SandboxInfo,
    TerminalSize,
    Usage,
)

__all__ = [
    "Applied",
    "ApplyOptions",
    "AsyncProcess",
    "AsyncSandbox",
    "Change",
    "Chunk",
    "CommandOptions",
    "Denial",
    "FileInfo",
    "Options",
    "PolicyOptions",
    "Process",
    "Rating",
    "RunResult",
    "Sandbox",
    "SandboxClosedError",
    "SandboxError",
    "SandboxInfo",
    "SandboxLostError",
    "TerminalSize",
    "Usage",
    "create_workspace",
    "remove_workspace",
]
