"""`lancekeeper:embed` runs LanceDB's own OpenAI class and client against a mock server."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from harness.binary import LEFT_OVER, ROOT
from harness.judges import interpreter

pytestmark = pytest.mark.slow


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.server.keys.add(self.headers["Authorization"])
            refused = "too long" in asked["input"] or asked["model"] != "small"
            data = [{"embedding": [len(text), 0.5]} for text in asked["input"]]
            self.send_response(400 if refused else 200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"data": data}).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.keys = set()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def column(keeper, functions, server):
    keeper.environment |= {"PYTHONPATH": str(ROOT / "python"), "KEY": "dummy", "NO_PROXY": "*"}
    url = f"http://127.0.0.1:{server.server_port}"
    args = {"provider": "openai", "name": "small", "dim": 2, "base_url": url, "api_key": "${KEY}"}
    settings = {"python": "lancekeeper:embed", "interpreter": interpreter("registry")}
    return lambda **changes: functions.column(
        **settings, args=args | changes, type="fixed_size_list<float32, 2>"
    )


def test_a_model_needs_no_code(db, keeper, functions, column, server):
    table = db.create({"text": ["a", None, "", "too long", "abc"]}, {})
    functions.configure(table, vector=column())
    (failure,) = keeper.once(expect=LEFT_OVER).column("vector").failures
    assert (failure.offset, "no embedding" in failure.error) == (3, True)
    assert table.values("vector") == [[1, 0.5], None, None, None, [3, 0.5]]
    assert server.keys == {"Bearer dummy"}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [({"name": "smal"}, "no embedding"), ({"provider": "opnai"}, "no provider 'opnai'")],
)
def test_wrong_settings_fail_no_row(db, keeper, functions, column, changes, reason):
    table = db.create({"text": ["a", "b"]}, {})
    functions.configure(table, vector=column(**changes))
    found = keeper.once(expect=LEFT_OVER).column("vector")
    assert (found.state, found.rows_failed, reason in found.reason) == ("blocked", 0, True)
