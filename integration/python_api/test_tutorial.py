"""The code blocks of the README and the tutorial, run as they are written."""

import codeop
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness.binary import BINARY, PATIENCE_SECONDS, ROOT
from harness.package import examples


def test_the_readme():
    (source,) = examples("README.md")
    names = {}
    exec(source, names)
    assert names["orders"].to_arrow()["total"].to_pylist() == [10, 3]


class Reader:
    """Follows the tutorial in the working folder. It has a method for each language of a block."""

    def __init__(self, capsys, cleanup):
        self.capsys, self.cleanup = capsys, cleanup
        self.session = {}

    def python(self, block):
        if block.startswith("# "):
            self.save(block)
        else:
            self.paste(block)
        if "daemon" in self.session:
            self.cleanup.callback(self.session["daemon"].stop)

    def paste(self, block):
        """Takes a line at a time like Python's prompt, where only a blank line ends a `def`."""
        typed = []
        for line in block.splitlines():
            typed.append(line)
            if codeop.compile_command("\n".join(typed)):
                exec("\n".join(typed), self.session)
                typed = []
        assert not typed

    def save(self, block):
        Path(block.split()[1]).write_text(block)

    yaml = save

    def diff(self, block):
        old, new = ("".join(re.findall(f"^[{sign}](.*\n)", block, re.M)) for sign in "-+")
        config = Path("config.yaml").read_text()
        assert config.count(old) == 1
        # The optional step needs a provider's API, so its config is only checked.
        name = "optional.yaml" if "provider:" in new else "config.yaml"
        Path(name).write_text(config.replace(old, new))
        subprocess.run([BINARY, "check-config", name], check=True)

    def text(self, block):
        assert self.capsys.readouterr().out == block

    def sh(self, block):
        if "pip install" in block:
            self.install(block)
        elif "systemctl" in block:
            self.serve(Path(re.search(r"\$PWD/(\S+\.service)", block)[1]))
        else:
            environment = os.environ | {"PATH": f".venv/bin:{os.defpath}"}
            done = subprocess.run(
                ["sh", "-ec", block], env=environment, stdout=subprocess.PIPE, text=True, check=True
            )
            # The report of `wait` has this run's paths, so the tutorial shows only the last line.
            print(*done.stdout.splitlines(keepends=True)[-1:], end="")

    def install(self, block):
        """Stands in for pip, which needs the network. test_wheel.py runs the real one."""
        project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
        assert re.search(r"\[(\w+)\]", block)[1] in project["optional-dependencies"]
        venv.create(".venv", symlinks=True)
        (packages,) = Path(".venv").glob("lib/*/site-packages")
        (packages / "borrowed.pth").write_text(
            f"{ROOT / 'python'}\n{sysconfig.get_path('purelib')}"
        )
        shutil.copy(BINARY, ".venv/bin")

    def serve(self, unit):
        """Stands in for systemd, and gives the service a document to work on."""
        verify = ["systemd-analyze", "verify", "--man=no", unit.absolute()]
        assert unit.name not in subprocess.check_output(verify, stderr=subprocess.STDOUT, text=True)
        command = shlex.split(re.search("ExecStart=(.*)", unit.read_text())[1])
        environment = {"STATE_DIRECTORY": os.environ["STATE_DIRECTORY"]}
        service = self.cleanup.enter_context(subprocess.Popen(command, cwd="/", env=environment))
        self.cleanup.callback(service.wait, PATIENCE_SECONDS)
        self.cleanup.callback(service.terminate)
        self.session["docs"].add([{"name": "sea/salt", "text": "Rivers carry salt to the sea."}])


@pytest.fixture
def reader(capsys, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    with ExitStack() as cleanup:
        cleanup.callback(sys.modules.pop, "rag", None)
        yield Reader(capsys, cleanup)


def test_the_tutorial(reader):
    page = (ROOT / "docs" / "tutorial.md").read_text()
    for language, block in re.findall(r"```(\w*)\n(.*?)```", page, re.S):
        getattr(reader, language)(block)

    rows = reader.session["chunks"].to_arrow()
    assert set(rows["name"].to_pylist()) == {"food/bread", "sea/salt", "space/mars", "space/moon"}
    assert {len(vector) for vector in rows["vector"].to_pylist()} == {256}
