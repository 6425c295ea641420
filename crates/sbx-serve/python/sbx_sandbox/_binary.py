"""Finding the sbx program."""

import os
import shutil
import sys

from ._errors import SandboxError


def find() -> str:
    packaged = os.path.join(os.path.dirname(__file__), "bin", "sbx")
    if named := os.environ.get("SBX_BINARY"):
        return named
    if os.path.exists(packaged):
        return packaged
    # This package's own script would only start itself again.
    own = os.path.dirname(sys.executable)
    search = os.pathsep.join(folder for folder in os.get_exec_path() if folder != own)
    if (found := shutil.which("sbx", path=search)) and found != sys.argv[0]:
        return found
    raise SandboxError(
        "setup",
        "this build of sbx-sandbox has no sbx program",
        "install the wheel for this platform, or set SBX_BINARY",
    )


def main() -> None:
    import signal

    # Python ignores these, and its programs would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(find(), ["sbx", *sys.argv[1:]])
    except (OSError, SandboxError) as error:
        sys.exit(f"sbx: {error}")
