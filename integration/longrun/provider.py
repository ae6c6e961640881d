"""A provider of embeddings that often fails, and the functions that use it."""

import json
import random
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FAILING_SHARE = 0.1

FUNCTIONS = """
import json, urllib.request

def split(texts):
    return [[{"chunk": part} for part in text.split(". ") if part] for text in texts.to_pylist()]

def embed(chunks, url, dimensions):
    body = json.dumps({"texts": chunks.to_pylist(), "dimensions": dimensions}).encode()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, body, timeout=30) as reply:
        return json.load(reply)
"""


def embedding(text: str, dimensions: int) -> list[float]:
    """Whole numbers, which a float32 holds exactly."""
    return [float(zlib.crc32(f"{i}/{dimensions} {text}".encode()) % 100) for i in range(dimensions)]


class Provider(ThreadingHTTPServer):
    texts_embedded = 0

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/"

    def handle_error(self, *_: object) -> None:
        """A killed daemon takes its workers' connections with it."""


class _Handler(BaseHTTPRequestHandler):
    server: Provider

    def do_POST(self) -> None:
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if random.random() < FAILING_SHARE:
            self.send_error(random.choice([429, 503]))
            return
        self.server.texts_embedded += len(asked["texts"])
        self.send_response(200)
        self.end_headers()
        vectors = [embedding(text, asked["dimensions"]) for text in asked["texts"]]
        self.wfile.write(json.dumps(vectors).encode())

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def serving() -> Iterator[Provider]:
    with Provider(("127.0.0.1", 0), _Handler) as provider:
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        yield provider
        provider.shutdown()
