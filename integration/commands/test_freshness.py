"""`wait`, `errors`, `recompute`, and `status` without a config."""

import json
import signal
import threading
from contextlib import contextmanager

import pyarrow as pa
import pytest

from harness.binary import LEFT_OVER, OK, PATIENCE_SECONDS, TIMED_OUT, USAGE
from harness.report import parse_report


def check_once(keeper, table, *flags, expect):
    done = keeper.call("wait", table, "--timeout", "0", "--json", *flags, expect=expect)
    return parse_report(done.stdout)


@contextmanager
def waiting(keeper, table):
    """Yields `wait` once it has found rows pending."""
    with keeper.start("wait", table, "--timeout", "1h", "--log-level", "debug") as wait:
        wait.wait_for_log("waiting for rows")
        yield wait


def go_on(wait, table):
    """Returns once `wait` has seen the newest version, and still finds rows pending."""
    wait.wait_for_log(f"version={table.version}")


def test_a_timeout_says_what_is_pending(keeper, db):
    table = db.create({"x": [1, 2]}, {"c": "x * 2"})
    with table.untouched():
        done = keeper.call("wait", table, "--timeout", "50ms", expect=TIMED_OUT)
    assert "2 rows of c" in done.stderr
    assert "Is a daemon running?" in done.stderr
    assert not keeper.state_dir.exists()


def test_a_long_wait_shows_its_rows_on_a_terminal(keeper, db):
    table = db.create({"x": [1, 2]}, {"c": "x * 2"})
    _, shown = keeper.call_on_terminal("wait", table, "--timeout", "2s", expect=TIMED_OUT)
    assert "0 of 2 rows" in shown


def test_it_does_not_wait_for_later_rows(keeper, db):
    table = db.create({"x": [1]}, {"c": "x * 2"})
    with waiting(keeper, table) as wait:
        wait.process.send_signal(signal.SIGSTOP)
        keeper.once(table)
        table.append({"x": [2]})
        wait.process.send_signal(signal.SIGCONT)
        assert wait.process.wait(PATIENCE_SECONDS) == OK
    assert table.values("c") == [2, None]


@pytest.mark.parametrize(
    "move",
    [lambda t: t.update("id = 0", {"y": 5}), lambda t: t.compact()],
    ids=["update", "compaction"],
)
def test_it_follows_rows_that_move(keeper, db, move):
    table = db.create({"x": [1], "y": [0]}, {"c": "x * 2"})
    table.append({"x": [None], "y": [0]})
    with waiting(keeper, table) as wait:
        move(table)
        go_on(wait, table)
        keeper.once(table)
        assert wait.process.wait(PATIENCE_SECONDS) == OK


def test_a_new_expression_makes_it_wait_for_rows_that_were_current(keeper, db):
    table = db.create({"x": [1]}, {"c": "x * 2"})
    keeper.once(table)
    table.append({"x": [2]})
    with waiting(keeper, table) as wait:
        keeper.call("declare", table, "c", "x * 3", "--replace")
        table.delete("id = 1")
        go_on(wait, table)
        keeper.once(table)
        assert wait.process.wait(PATIENCE_SECONDS) == OK


@pytest.mark.parametrize("cached", [True, False])
@pytest.mark.parametrize(
    ("change", "code"),
    [(lambda t: t.update("id = 0", {"y": 5}), LEFT_OVER), (lambda t: t.delete("id = 0"), OK)],
    ids=["moved", "deleted"],
)
def test_it_follows_a_failed_row(keeper, db, cached, change, code):
    table = db.create({"x": [0, 1], "y": [0, 0]}, {"c": "10 / x"})
    keeper.once(table, expect=LEFT_OVER)
    table.append({"x": [2], "y": [0]})
    if not cached:
        keeper.forget()
    with waiting(keeper, table) as wait:
        change(table)
        go_on(wait, table)
        table.delete("id = 2")
        assert wait.process.wait(PATIENCE_SECONDS) == code


def test_it_ends_under_steady_writes(keeper, db):
    table = db.create({"x": range(100)}, {"c": "x * 2"})
    stop = threading.Event()

    def write():
        for n in range(10_000):
            if stop.is_set():
                return
            table.append({"x": [n]})
            table.update(f"id = {n % 100}", {"x": n})

    with keeper.run(db):
        writer = threading.Thread(target=write)
        writer.start()
        try:
            keeper.call("wait", table, "--timeout", "50s")
            assert writer.is_alive()
        finally:
            stop.set()
            writer.join()
    assert table.dataset().count_rows("id < 100 AND c IS NULL") == 0


def test_nulls_stale_values_failures_and_blocks(keeper, db):
    table = db.create({"x": [1, None], "y": [1, 1]}, {"c": "10 / x", "d": "y + 1"})
    keeper.once(table)
    keeper.forget()
    check_once(keeper, table, expect=OK)

    table.update("id = 0", {"x": 0})
    assert check_once(keeper, table, expect=TIMED_OUT).column("c").rows_pending == 1
    check_once(keeper, table, "--column", "d", expect=OK)
    keeper.once(table, expect=LEFT_OVER)
    keeper.forget()
    assert check_once(keeper, table, expect=LEFT_OVER).column("c").rows_failed == 1
    check_once(keeper, table, "--column", "typo", expect=USAGE)

    table.dataset().alter_columns({"path": "y", "name": "z"})
    assert check_once(keeper, table, expect=LEFT_OVER).column("d").state == "blocked"


def test_a_kept_value_is_not_waited_for(keeper, db):
    table = db.create({"x": [1]}, {"c": "x * 2"})
    keeper.configure("defaults: {on_input_change: keep}")
    keeper.once(table)
    table.update("id = 0", {"x": 5})
    check_once(keeper, table, expect=OK)


@pytest.mark.parametrize("contract", ["recompute", "keep"])
def test_function_columns_need_no_config_and_no_state(keeper, functions, db, contract):
    table = db.create({"text": ["a", "bad", "", "b"]}, {})
    functions.configure(table, loud=functions.column(on_input_change=contract))
    keeper.once(expect=LEFT_OVER)
    table.append({"text": ["c"]})
    functions.calls()
    if contract == "recompute":  # without fingerprints, only the state folder knows of failures
        keeper.forget()

    status = parse_report(keeper.call("status", table, "--json", expect=LEFT_OVER).stdout)
    for loud in (status.column("loud"), check_once(keeper, table, expect=TIMED_OUT).column("loud")):
        assert (loud.state, loud.rows_pending, loud.rows_failed) == ("failed_rows", 1, 1)
    assert functions.calls() == []
    keeper.once(expect=LEFT_OVER)
    check_once(keeper, table, expect=LEFT_OVER)
    assert [row["row_address"] for row in failed_rows(keeper, table)] == [1]


@pytest.mark.parametrize(("text", "code"), [("", OK), ("bad", LEFT_OVER)])
def test_it_ends_when_a_kept_function_gives_no_value(keeper, functions, db, text, code):
    table = db.create({"name": ["a"]}, {"text": "name"})
    functions.configure(table, loud=functions.column(on_input_change="keep"))
    keeper.once()
    table.append({"name": [text, "b"]})
    with waiting(keeper, table) as wait:
        keeper.once(expect=code)
        assert wait.process.wait(PATIENCE_SECONDS) == code

    keeper.forget()
    assert "--state-dir" in keeper.call("wait", table, "--timeout", "0", expect=TIMED_OUT).stderr
    assert "--state-dir" in keeper.call("errors", table).stderr


def test_pending_rows_keep_counting_while_a_function_is_down(keeper, functions, db):
    table = db.create({"text": ["a", "b"]}, {})
    functions.configure(table)
    with functions.switch("down"), keeper.run("--listen", "0") as daemon:
        daemon.wait_for_log("column is blocked")
        table.append({"text": ["c"]})
        daemon.wait_until(lambda: daemon.metric("pending_rows") == 3)
        assert daemon.metric("column_blocked") == 1


def failed_rows(keeper, table, *flags):
    lines = keeper.call("errors", table, "--json", *flags).stdout.splitlines()
    return [json.loads(line) for line in lines]


def test_errors_lists_every_row_with_the_selected_columns(keeper, db):
    def rows(first):
        ids = range(first, first + 300)
        return {"x": [n % 2 for n in ids], "m": [{"f": float("nan"), "s": f"<{n}>"} for n in ids]}

    table = db.create(rows(0), {"c": "10 / x", "after": "c + 1"})
    table.append(rows(300))
    table.delete("id = 0")
    keeper.once(table, expect=LEFT_OVER)

    with table.untouched():
        listed = failed_rows(keeper, table, "--select", "id,m")
        keeper.forget()
        assert failed_rows(keeper, table, "--select", "id,m") == listed

    assert [row["values"]["id"] for row in listed] == list(range(2, 600, 2))
    assert listed[-1] == {
        "table": str(table.path),
        "column": "c",
        "row_address": (1 << 32) + 298,
        "error": listed[0]["error"],
        "values": {"id": 598, "m": {"f": "NaN", "s": "<598>"}},
    }
    assert "zero" in listed[0]["error"]
    assert keeper.call("errors", table, "--select", "id").stdout.count(", id = ") == 299
    assert "typo" in keeper.call("errors", table, "--select", "typo", expect=USAGE).stderr


def test_errors_decodes_nested_json(keeper, db):
    documents = pa.array(['{"a":1}', None], pa.json_())
    members = pa.StructArray.from_arrays([documents], ["j"])
    table = db.create({"x": [0], "m": pa.ListArray.from_arrays([0, 2], members)}, {"c": "1 / x"})
    (row,) = failed_rows(keeper, table, "--select", "m")
    assert row["values"] == {"m": [{"j": {"a": 1}}, {"j": None}]}


def test_errors_checks_the_selection_when_no_row_has_failed(keeper, db):
    db.create({"x": [1]}, {"c": "1 / x"})
    db.create({"y": [1]}, {}, "plain")
    keeper.call("errors", db, "--select", "x")
    assert "typo" in keeper.call("errors", db, "--select", "typo", expect=USAGE).stderr


def test_errors_has_a_functions_messages_until_the_state_is_lost(keeper, functions, db):
    table = db.create({"text": ["a", "b", "c", "bad"] * 60}, {})
    functions.configure(table, loud=functions.column(batch_size=4))
    keeper.once(expect=LEFT_OVER)
    assert ["a bad row" in row["error"] for row in failed_rows(keeper, table)] == [True] * 60
    keeper.forget()
    assert ["is gone" in row["error"] for row in failed_rows(keeper, table)] == [True] * 60


@pytest.mark.parametrize(
    "settings",
    [{}, {"adopt": "trust"}, {"on_input_change": "keep"}],
    ids=["plain", "trust", "keep"],
)
def test_recompute_has_a_running_daemon_call_a_function_again(keeper, functions, db, settings):
    table = db.create({"text": ["a", "b", "c"]}, {})
    functions.configure(table, loud=functions.column(**settings))
    with keeper.run() as daemon:
        daemon.wait_for_log("msg=filled")
        functions.calls()
        (functions.home / "suffix").write_text("!")
        keeper.call("recompute", table, "loud", "--where", "id > 0 AND text <> 'c'")
        keeper.call("wait", table)
    assert (table.values("loud"), functions.calls()) == (["A", "B!", "C"], ["b"])


def test_marks_keep_a_functions_values_and_move_with_their_rows(keeper, functions, any_db):
    table = any_db.create({"text": ["a", "bad", "b"]}, {})
    table.append({"text": ["c"]})
    functions.configure(table)
    keeper.once(expect=LEFT_OVER)
    done = keeper.call("recompute", table, "loud", "--where", "id IN (1, 3)", "--json")
    assert json.loads(done.stdout)["rows"] == 2
    assert table.values("loud") == ["A", None, "B", "C"]
    table.compact()
    keeper.forget()
    functions.calls()
    with functions.switch("mended"):
        keeper.once()
    assert (table.values("loud"), functions.calls()) == (["A", "BAD", "B", "C"], ["bad", "c"])


def test_recompute_leaves_a_kept_value_outside_the_where(keeper, functions, db):
    table = db.create({"text": ["a", "b"], "x": [1, 1]}, {})
    functions.configure(table, loud=functions.column(where="x > 0", on_input_change="keep"))
    keeper.once()
    table.update("id = 0", {"x": 0})
    (functions.home / "suffix").write_text("!")
    keeper.call("recompute", table, "loud")
    keeper.once()
    assert table.values("loud") == ["A", "B!"]


def test_recompute_mends_a_kept_sql_value(keeper, db):
    table = db.create({"x": [1, 2]}, {"c": "x * 2"})
    keeper.configure("defaults: {on_input_change: keep}")
    keeper.once(table)
    table.index("c")
    table.update("id >= 0", {"x": 10})

    keeper.call("recompute", table, "c", "--where", "id = 0")

    assert keeper.once(table).column("c").rows_computed == 1
    assert (table.values("c"), table.dataset().count_rows("c = 20")) == ([20, 4], 1)


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        (["x"], "not a computed"),
        (["typo"], "no such"),
        (["c", "--where", "x"], "true or false"),
        (["c", "--where", "1 / (x - 1) > 0"], "zero"),
        (["c", "--where", ""], "empty"),
    ],
)
def test_recompute_refuses(keeper, db, arguments, word):
    table = db.create({"x": [1]}, {"c": "x * 2"})
    keeper.once(table)
    with table.untouched():
        assert word in keeper.call("recompute", table, *arguments, expect=USAGE).stderr
