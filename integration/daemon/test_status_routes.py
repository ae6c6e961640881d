"""`/status` and the page at `/`, over plain HTTP."""

import json
import re
import shutil
import time

import pytest

from harness.binary import LEFT_OVER, ROOT
from harness.report import parse_report
from harness.tamper import set_metadata


def served(daemon):
    code, body = daemon.get("/status")
    assert code == 200
    return parse_report(body)


def states(daemon):
    return [table.state for table in served(daemon).tables]


def test_status_route_gives_the_document_of_the_command(keeper, db):
    db.create({"x": [1, 0]}, {"c": "10 / x", "d": "c + 1"}, "failing")
    db.create({"x": [1]}, {"c": "x * 2"}, "healthy").index("x")
    with keeper.run(db, "--listen", "0") as daemon:
        daemon.wait_until(lambda: states(daemon) == ["failed_rows", "current"])

        def printed():
            document = json.loads(keeper.call("status", db, "--json", expect=LEFT_OVER).stdout)
            for table in document["tables"]:  # only the command lists a table's files
                del table["upkeep"]["old_versions"], table["upkeep"]["old_bytes"]
            return document

        daemon.wait_until(lambda: json.loads(daemon.get("/status")[1]) == printed())

        shutil.rmtree(db.path / "failing.lance")
        daemon.wait_until(lambda: states(daemon) == ["current"])


def test_without_tables(keeper, db):
    with keeper.run(db, "--listen", "0") as daemon:
        assert json.loads(daemon.get("/status")[1]) == {"format": 1, "tables": []}
        assert "No tables found" in daemon.get("/")[1]


def test_a_backlog_has_lag_progress_and_time_left(keeper, db, functions):
    table = db.create({"text": ["a"] * 10}, {})
    for _ in range(3):
        table.append({"text": ["b"] * 10})
    functions.configure(table)
    functions.use_one_core()
    functions.allow(10)
    started = time.monotonic()
    with keeper.run("--listen", "0") as daemon:
        # The pass is stuck in a call, and the routes answer all the same.
        daemon.wait_until(lambda: "10 of 40 rows" in daemon.get("/")[1])
        assert re.search(r"about \S+ left", daemon.get("/")[1])
        column = served(daemon).column("loud")
        assert (column.state, column.estimated) == ("pending", True)
        assert 30 <= column.rows_pending <= 40
        assert 0 < column.lag_seconds <= time.monotonic() - started
        assert column.seconds_left > 0
        assert column.rows_per_second > 0

        functions.allow(None)
        daemon.wait_until(lambda: states(daemon) == ["current"])
        column = served(daemon).column("loud")
        assert (column.rows_pending, column.lag_seconds, column.seconds_left) == (0, 0, 0)
        daemon.wait_until(lambda: "<progress" not in daemon.get("/")[1])


def test_names_and_messages_stay_text(keeper, db):
    table = db.create({"x": ["<i>one"]}, {"c": "cast(x as int)", "odd": "x"}, "t")
    set_metadata(table, "odd", {"computed_column.kind": "<u>wasm"})
    table.path.rename(db.path / '<em>"\u202e.lance')
    with keeper.run(db, "--listen", "0") as daemon:
        daemon.wait_until(lambda: "&lt;i&gt;one" in daemon.get("/")[1])
        page = daemon.get("/")[1]
        assert "\u202e" not in page + daemon.get("/status")[1]
    assert "<code>cast(x as int)</code>" in page
    for tag in "i", "u", "em":
        assert f"<{tag}>" not in page
        assert f"&lt;{tag}&gt;" in page


@pytest.mark.parametrize("route", ["/", "/status"])
def test_loopback_listener_refuses_other_host_names(keeper, db, route):
    with keeper.run(db, "--listen", "0") as daemon:
        for host in "localhost", "LOCALHOST:8000", "127.0.0.1:1", "[::1]:9464":
            assert daemon.get(route, host)[0] == 200
        for host in "other.test", "localhost.other.test:9464", "127.0.0.1.other.test":
            assert daemon.get(route, host)[0] == 403
            assert daemon.get("/metrics", host)[0] == daemon.get("/healthz", host)[0] == 200


def test_alert_rules_use_metrics_that_the_daemon_has(keeper, db):
    db.create({"x": [1]}, {"c": "x * 2"}).index("x")
    used = set(re.findall(r"lancekeeper_\w+", (ROOT / "prometheus/alerts.yaml").read_text()))
    with keeper.run(db, "--listen", "0") as daemon:
        daemon.wait_until(lambda: daemon.metric("passes_total") > 0)
        assert used <= set(re.findall(r"# TYPE (\w+) gauge", daemon.get("/metrics")[1]))
