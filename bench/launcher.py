"""Runs the command in its arguments and prints its seconds, peak resident bytes and CPU seconds.

Linux counts the memory of the process that starts a program in that program's
peak, so the starter has to be this small and not one that has loaded LanceDB.
"""

import os
import sys
import time


def main() -> None:
    stdout_to_stderr = (os.POSIX_SPAWN_DUP2, 2, 1)
    start = time.perf_counter()
    pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=[stdout_to_stderr])
    _, status, usage = os.wait4(pid, 0)
    seconds = time.perf_counter() - start
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(seconds, peak_bytes, usage.ru_utime + usage.ru_stime)
    sys.exit(os.waitstatus_to_exitcode(status))


if __name__ == "__main__":
    main()
