"""Puts the binary into the wheel: the one that GRAPHFERRY_BINARY names, or else a release build."""

import json
import os
import re
import shutil
import subprocess
import sysconfig
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class AddBinary(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        binary = os.environ.get("GRAPHFERRY_BINARY") or build(self.root)
        if not os.path.isfile(binary):
            raise FileNotFoundError(f"GRAPHFERRY_BINARY names {binary}, which is no file")
        build_data["shared_scripts"] = {os.path.abspath(binary): "graphferry"}
        build_data["pure_python"] = False
        build_data["tag"] = "py3-none-" + re.sub(r"[-.]", "_", sysconfig.get_platform())


def build(root: str) -> str:
    if not shutil.which("cargo"):
        raise FileNotFoundError("cargo is not on the PATH. Install Rust, or name a built binary in GRAPHFERRY_BINARY")
    command = ["cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics"]
    messages = map(json.loads, subprocess.check_output(command, cwd=root).splitlines())
    return next(str(message["executable"]) for message in messages if message.get("executable"))
