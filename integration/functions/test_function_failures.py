"""Bad rows are found and left out; a function that fails on everything condemns none."""

import re
import signal
import sys
import time

import pytest

from harness.binary import LEFT_OVER, PATIENCE_SECONDS, ROOT
from harness.functions import is_running

DOCS = ROOT / "docs" / "protocol.md"


def test_a_failing_batch_is_narrowed_to_its_bad_rows(db, keeper, functions):
    texts = ["a", "bad", "c", "d", "e", "bad", "g"]
    table = db.create({"text": texts}, {})
    functions.configure(table)
    column = keeper.once(expect=LEFT_OVER).column("loud")
    assert (column.state, [row.offset for row in column.failures]) == ("failed_rows", [1, 5])
    assert column.failures[0].error.startswith("ValueError: a bad row (functions.py, line ")
    assert table.values("loud") == ["A", None, "C", "D", "E", None, "G"]

    # On its own, a bad row is told from an outage by a row of the table that has a value.
    table.append({"text": ["bad"]})
    assert keeper.once(expect=LEFT_OVER).column("loud").rows_failed == 3

    functions.calls()
    table.compact()
    assert "a bad row" in keeper.once(expect=LEFT_OVER).column("loud").failures[2].error
    keeper.forget()
    with table.untouched():
        assert keeper.once(expect=LEFT_OVER).column("loud").rows_failed == 3
        assert functions.calls() == []
        assert keeper.once("--retry-failed", expect=LEFT_OVER).column("loud").rows_computed == 3
    functions.calls()
    with functions.switch("mended"):
        keeper.once("--retry-failed")
    assert (functions.calls(), table.values("loud").count("BAD")) == (["bad"] * 3, 3)


def test_on_error_stop_commits_nothing(db, keeper, functions):
    table = db.create({"text": ["a", "b"]}, {})
    table.append({"text": ["c", "bad"]})
    functions.configure(table, loud=functions.column(on_error="stop"))
    assert "on_error is stop" in keeper.once(expect=LEFT_OVER).column("loud").reason
    assert table.values("loud") == [None] * 4
    table.delete("text = 'bad'")
    assert keeper.once().column("loud").rows_computed == 0
    assert table.values("loud") == ["A", "B", "C"]


def test_a_crash_restarts_the_worker(db, keeper, functions):
    table = db.create({"text": ["crash", "b"]}, {})
    functions.configure(table, loud=functions.column(batch_size=1))
    (failure,) = keeper.once(expect=LEFT_OVER).column("loud").failures
    assert (failure.offset, failure.error) == (0, "the worker ended with exit status 7")
    assert table.values("loud") == [None, "B"]


def test_an_outage_blocks_the_column_until_it_ends(db, keeper, functions):
    table = db.create({"text": ["a", "b"]}, {"length": "length(text)"})
    functions.configure(table)
    with keeper.run() as daemon:
        daemon.wait_for_log("column=loud rows=2")
        with functions.switch("down"):
            table.append({"text": ["cc", "dd"]})
            daemon.wait_for_log("column is blocked")
            column = functions.report("status", expect=LEFT_OVER).column("loud")
            assert (column.state, column.rows_failed, column.rows_pending) == ("blocked", 0, 2)
            assert "fails on every row tried: ConnectionError" in column.reason
            assert table.values("length") == [1, 1, 2, 2]
        daemon.wait_for_log("column=loud rows=2", times=2)
    assert table.values("loud") == ["A", "B", "CC", "DD"]


def test_rows_that_need_no_service_do_not_hide_its_outage(db, keeper, functions):
    functions.define("""
def ask(text):
    record([text])
    return text.upper()
def sparing(texts):
    answers = {None: "nothing", "": "nothing", "skipped": None}
    return [answers[text] if text in answers else ask(text) for text in texts.to_pylist()]
""")
    table = db.create({"text": [None, "", "skipped"]}, {})
    functions.configure(table, loud=functions.column("sparing"))
    keeper.once()
    table.append({"text": ["a", None, "b", "", "skipped"]})
    with functions.switch("down"):
        column = keeper.once(expect=LEFT_OVER).column("loud")
    assert (column.state, column.rows_failed) == ("blocked", 0)
    assert "returns null on every row tried" in column.reason
    keeper.once()
    assert table.values("loud")[3:] == ["A", "nothing", "B", "nothing", None]


def test_a_function_at_fault_is_named_and_writes_nothing(db, keeper, functions):
    table = db.create({"text": ["a", "b"]}, {})
    (functions.home / "broken.py").write_text("import no_such_model")
    functions.define("def short(texts): return ['x']")
    wanted = {
        "start: ModuleNotFoundError: No module named 'no_such_model' (broken.py, line 1)": {
            "python": "broken.py:f"
        },
        "does not start: fork/exec venv/python: no such file": {"interpreter": "venv/python"},
        "absent.py', under ": {"python": "absent.py:f"},
        "returned 1 values for 2 rows": {"python": "functions.py:short"},
        "holds string in place of int32": {"type": "int32"},
    }
    columns = {f"c{i}": functions.column(**settings) for i, settings in enumerate(wanted.values())}
    functions.configure(table, **columns)
    checked = keeper.call("check-config", functions.config).stdout
    assert re.findall(r'function of "(.*)" needs .*/(.*),', checked) == [
        ("c1", "python"),
        ("c2", "absent.py"),
    ]
    report = keeper.once(expect=LEFT_OVER)
    for name, reason in zip(columns, wanted, strict=True):
        assert reason in report.column(name).reason
        assert (report.column(name).state, report.column(name).rows_failed) == ("blocked", 0)
    assert len(table.data_files()[0]) == 1


def test_a_function_that_does_not_load_adds_no_column(db, keeper, functions):
    table = db.create({"text": ["a"]}, {})
    functions.configure(table.path.parent, loud=functions.column("later"))
    with table.untouched():
        assert "later" in keeper.once(expect=LEFT_OVER).column("loud").reason
        assert "later" in functions.report("status", expect=LEFT_OVER).column("loud").reason
    with keeper.run() as daemon:
        daemon.wait_for_log("does not start")
        functions.define("later = shout")
        keeper.call("wait", "--config", functions.config)
    assert table.values("loud") == ["A"]


def test_other_code_under_the_same_version_gets_a_warning(db, keeper, functions):
    table = db.create({"text": ["a"]}, {})
    functions.define("other = shout")
    warnings = []
    for name, version in [("shout", "1"), ("other", "1"), ("other", "1"), ("shout", "2")]:
        functions.configure(table, loud=functions.column(name, version=version))
        warnings.append(
            keeper.call("once", "-c", functions.config).stderr.count("its version did not")
        )
    assert warnings == [0, 1, 0, 0]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["term", "kill"])
def test_no_worker_outlives_the_daemon(db, keeper, functions, how):
    functions.define("""
import subprocess
def spawn(texts):
    child = subprocess.Popen(["/bin/sleep", "600"])
    pathlib.Path("child.tmp").write_text(str(child.pid))
    record(["x"])
    os.rename("child.tmp", "child")
    time.sleep(600)
""")
    functions.configure(db.create({"text": ["a"]}, {}), loud=functions.column("spawn"))
    child = functions.home / "child"
    with keeper.run() as daemon:
        daemon.wait_until(child.exists)
        daemon.stop(how)
    processes = [*functions.workers(), int(child.read_text())]
    wait_for(lambda: not any(map(is_running, processes)))


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_documented_command_speaks_the_protocol(db, keeper, functions):
    (program,) = re.findall(r"```python\n(# upper\.py.*?)```", DOCS.read_text(), re.S)
    (functions.home / "upper.py").write_text('print("chatter", end="", flush=True)\n' + program)
    table = db.create({"text": ["a", None]}, {})
    functions.configure(table, loud=functions.column(command=[sys.executable, "upper.py"]))
    assert "chatter" in keeper.call("once").stderr
    assert table.values("loud") == ["A", None]
