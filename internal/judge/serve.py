"""Runs one script after another, so that LanceDB's slow import is paid for once.

A request is a line of JSON on standard input, and its reply a line on the descriptor
that the only argument names.
"""

import gc
import io
import json
import os
import sys
import traceback


def run(source: str, args: list[str]) -> dict[str, str]:
    folder, environment = os.getcwd(), dict(os.environ)  # noqa: PTH109
    output = io.BytesIO()
    sys.argv, sys.stdout = ["-", *args], io.TextIOWrapper(output, "utf-8", write_through=True)
    failure = ""
    try:
        exec(compile(source, "<judge>", "exec"), {"__name__": "__main__"})
    except BaseException as error:  # A panic in Rust is no Exception.
        if not isinstance(error, SystemExit) or error.code:
            failure = traceback.format_exc()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    gc.collect()  # Which closes the script's files.
    gc.freeze()
    return {"stdout": output.getvalue().decode(), "failure": failure}


with os.fdopen(int(sys.argv[1]), "w") as replies:
    for request in sys.stdin:
        print(json.dumps(run(**json.loads(request))), file=replies, flush=True)
