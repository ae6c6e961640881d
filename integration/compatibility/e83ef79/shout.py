import os
import signal
from pathlib import Path


def shout(texts):
    """Records its rows in `calls`. With KILL_AT, it kills lancekeeper at that row."""
    values = texts.to_pylist()
    if os.environ.get("KILL_AT") in values:
        os.kill(os.getppid(), signal.SIGKILL)
    with Path("calls").open("a") as calls:
        print(*values, file=calls)
    return [value.upper() for value in values]
