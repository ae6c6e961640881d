"""Makes virtual environments under .cache/ and prints their interpreters.

    python3 scripts/make_venv.py lancedb40 lancedb38

Each name is a file of pins in scripts/requirements/.
"""

import fcntl
import shutil
import subprocess
import sys
import venv
from contextlib import suppress
from pathlib import Path

REQUIREMENTS = Path(__file__).resolve().parent / "requirements"
# Resolved, so that checkouts which link to one cache do not reinstall it in turn.
CACHE = (Path(__file__).resolve().parent.parent / ".cache").resolve()


def read_pins(requirements: Path) -> list[str]:
    """Returns the pins in a requirements file and in those it includes."""
    pins = []
    for line in requirements.read_text().splitlines():
        if line.startswith("-r "):
            pins += read_pins(requirements.parent / line.removeprefix("-r "))
        elif line and not line.startswith("#"):
            pins.append(line)
    return pins


def install(python: Path, pins: list[str], lock: int) -> None:
    """Uses uv where that is among the pins."""

    def run(*arguments: str) -> None:
        # The installer inherits the lock, so it still holds it if this process is killed.
        subprocess.run([python, "-m", *arguments], stdout=sys.stderr, pass_fds=[lock], check=True)

    pip = ["pip", "install", "--quiet", "--disable-pip-version-check"]
    if uv := [pin for pin in pins if pin.startswith("uv==")]:
        run(*pip, *uv)
        # It does not read pip's settings, such as a mirror.
        with suppress(subprocess.CalledProcessError):
            return run("uv", "pip", "install", "--quiet", "--no-cache", *pins)
    return run(*pip, *pins)


def ensure(name: str) -> Path:
    """Returns the environment's interpreter, first making it if it is absent or stale."""
    pins = read_pins(REQUIREMENTS / f"{name}.txt")
    home = CACHE / name
    python = home / "bin" / "python"
    # Written last, so that an interrupted install is made again. It holds the
    # path because a virtual environment does not survive being moved.
    stamp = home / "installed.txt"
    wanted = "\n".join([str(home), *pins])

    CACHE.mkdir(exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if python.exists() and stamp.exists() and stamp.read_text() == wanted:
            return python
        print(f"Installing {name} into {home}", file=sys.stderr)
        stamp.unlink(missing_ok=True)
        shutil.rmtree(home, ignore_errors=True)
        venv.create(home, symlinks=True, with_pip=True)
        install(python, pins, lock.fileno())
        stamp.write_text(wanted)
    return python


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"Python 3.11 or later is needed; {sys.executable} is {sys.version.split()[0]}")
    for name in sys.argv[1:]:
        print(ensure(name))


if __name__ == "__main__":
    main()
