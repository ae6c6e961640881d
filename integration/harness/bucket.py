"""A bucket on gofakes3 or MinIO, in a process of its own on the loopback address."""

import json
import os
import subprocess
from typing import Any

import lance
import lancedb
import pyarrow.fs

from harness.binary import ROOT

# No SDK in this process, or in one that it starts, may look for a cloud around it.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

SERVER = ROOT / "bin" / "s3test"
# `make test-s3-server` sets this, and the server then passes each request on to MinIO.
IS_MINIO = bool(os.environ.get("S3TEST_MINIO"))


class Bucket:
    url = "s3://bucket"
    directory_url = "s3://bucket--use1-az4--x-s3"  # only on gofakes3
    locked_url = "s3://locked"  # only on MinIO

    def __init__(self) -> None:
        assert SERVER.exists(), "run `make bin/s3test` first"
        self._process = subprocess.Popen(
            [SERVER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._settings: dict[str, Any] = {}
        self._requests: list[str] = []
        self.environment: dict[str, str] = self._reply()
        # LanceDB takes the same names as options.
        self.options = {name.lower(): value for name, value in self.environment.items()}

    def close(self) -> None:
        self._process.communicate()

    def _reply(self) -> Any:
        assert self._process.stdout
        return json.loads(self._process.stdout.readline())

    def _order(self) -> Any:
        print(json.dumps(self._settings), file=self._process.stdin, flush=True)
        reply = self._reply()
        self._requests += reply["requests"]
        return reply

    def behave(self, **settings: Any) -> None:
        """Takes the keys of the server's `order`, or none for a sound store."""
        self._settings = settings
        self._order()

    def stalled(self) -> int:
        return int(self._order()["stalled"])

    def requests(self) -> list[str]:
        """Returns those since the last call, such as `PUT db/t.lance/data/x.lance`."""
        self._order()
        found, self._requests = self._requests, []
        return found

    def connect(self, url: str, **options: str) -> Any:
        return lancedb.connect(url, storage_options=self.options | options)

    def dataset(self, url: str) -> Any:
        return lance.dataset(url, storage_options=self.options)

    def files(self, url: str) -> Any:
        return files_at(url, self.environment)

    def names(self, url: str) -> set[str]:
        everything = pyarrow.fs.FileSelector("", recursive=True, allow_not_found=True)
        return {each.path for each in self.files(url).get_file_info(everything) if each.is_file}


def files_at(url: str, environment: dict[str, str]) -> Any:
    store = pyarrow.fs.S3FileSystem(
        endpoint_override=environment["AWS_ENDPOINT"],
        region=environment["AWS_REGION"],
        access_key=environment["AWS_ACCESS_KEY_ID"],
        secret_key=environment["AWS_SECRET_ACCESS_KEY"],
    )
    return pyarrow.fs.SubTreeFileSystem(url.removeprefix("s3://"), store)
