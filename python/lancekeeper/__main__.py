"""`python -m lancekeeper` is the binary, with this interpreter as the functions' default."""

import os
import sys

from ._process import find_binary

if __name__ == "__main__":
    binary = str(find_binary())
    os.environ.setdefault("LANCEKEEPER_PYTHON", sys.executable)
    os.execv(binary, [binary, *sys.argv[1:]])
