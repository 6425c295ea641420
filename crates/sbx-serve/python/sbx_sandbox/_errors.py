"""What the server's errors become."""

import errno
from typing import Any


class SandboxError(Exception):
    """A refusal or a failure. `kind` is for programs, and `hint` is the remedy."""

    def __init__(self, kind: str, message: str, hint: str) -> None:
        super().__init__(kind, message, hint)
        self.kind, self.message, self.hint = kind, message, hint

    def __str__(self) -> str:
        return f"{self.message}; {self.hint}"


class SandboxClosedError(SandboxError):
    """The sandbox was closed before the call, or stopped during it."""


class SandboxLostError(SandboxError):
    """The server or its machine has gone, and the sandbox with it."""


def lost(message: str) -> SandboxLostError:
    return SandboxLostError("lost", message, "open another sandbox")


def exception(error: dict[str, Any]) -> Exception:
    message, data = error["message"], error["data"]
    failure = SandboxError(data["kind"], message, data["hint"])
    match failure.kind:
        case "file":
            return OSError(getattr(errno, data["errno"], errno.EIO), message, data["path"])
        case "not_found":
            return FileNotFoundError(errno.ENOENT, str(failure))
        case "not_executable":
            return PermissionError(errno.EACCES, str(failure))
        case "closed":
            return SandboxClosedError(*failure.args)
    return failure
