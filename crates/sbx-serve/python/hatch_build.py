"""Puts the static program that SBX_BINARY names into the wheel."""

import os
import platform
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BinaryHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # Without one, the package uses the sbx on PATH.
        if binary := os.environ.get("SBX_BINARY"):
            machine = platform.machine()
            system = (
                f"macosx_11_0_{machine}"
                if platform.system() == "Darwin"
                else f"manylinux_2_17_{machine}.musllinux_1_1_{machine}"
            )
            build_data["force_include"][binary] = "sbx_sandbox/bin/sbx"
            build_data.update(tag=f"py3-none-{system}", pure_python=False)
