"""Builds the binary into the wheel. GOOS and GOARCH choose another platform."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The binary is static, so any C library will do. Go itself needs macOS 12.
PLATFORM_TAGS = {
    "linux/amd64": "manylinux_2_17_x86_64.musllinux_1_1_x86_64",
    "linux/arm64": "manylinux_2_17_aarch64.musllinux_1_1_aarch64",
    "darwin/amd64": "macosx_12_0_x86_64",
    "darwin/arm64": "macosx_12_0_arm64",
}


class BuildBinary(BuildHookInterface):  # type: ignore[misc]  # the linters have no hatchling
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not shutil.which("go"):
            raise SystemExit(
                "Building lancekeeper from source needs Go, and there is no `go` on the PATH.\n"
                "Install it from https://go.dev/dl/, or install a wheel, which needs no Go."
            )
        platform = "/".join(self._run("go", "env", "GOOS", "GOARCH").decode().split())
        if platform not in PLATFORM_TAGS:
            raise SystemExit(f"lancekeeper runs on {', '.join(PLATFORM_TAGS)}, not on {platform}.")

        self._folder = tempfile.TemporaryDirectory()
        binary, notices = Path(self._folder.name, "binary"), Path(self._folder.name, "notices")
        self._run("go", "build", "-trimpath", "-ldflags=-s", "-o", str(binary), "./cmd/lancekeeper")
        notices.write_bytes(self._run("sh", "packaging/notices.sh"))

        build_data["tag"] = f"py3-none-{PLATFORM_TAGS[platform]}"
        build_data["pure_python"] = False
        build_data["shared_scripts"][str(binary)] = "lancekeeper"
        build_data["extra_metadata"][str(notices)] = "third-party-notices"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()

    def _run(self, *command: str) -> bytes:
        environment = os.environ | {"CGO_ENABLED": "0"}
        done = subprocess.run(command, cwd=self.root, env=environment, stdout=subprocess.PIPE)
        if done.returncode:
            raise SystemExit(f"`{' '.join(command)}` failed; its own message is above.")
        return done.stdout
