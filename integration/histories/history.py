"""A history is plain data. Any part of one is a history too, which is how it is shortened."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

LANCEDB38, LANCEDB40, PYLANCE = WRITERS = ("lancedb38", "lancedb40", "pylance")
BACKFILL = "lancekeeper backfill"

Row = dict[str, Any]


@dataclass(frozen=True)
class Setting:
    file_format: str
    stable_row_ids: bool
    v2_manifest_names: bool
    contract: str
    zone_maps: list[str]
    settle_ms: int
    give_way_ms: int
    daemons: int


@dataclass(frozen=True)
class Step:
    """An operation of a writer or, without one, something that befalls the daemon."""

    action: str
    writer: str = ""
    args: dict[str, Any] = field(default_factory=dict)
    # A writer waits with its handle open, so that the daemon's commits make that stale.
    wait_ms: float = 0


@dataclass(frozen=True)
class History:
    seed: int
    setting: Setting
    steps: list[Step]

    def __str__(self) -> str:
        """One line of JSON for the seed and setting, and one for each step."""
        head = {"seed": self.seed} | asdict(self.setting)
        return "\n".join(map(json.dumps, [head, *map(asdict, self.steps)]))

    @staticmethod
    def parse(text: str) -> "History":
        head, *steps = map(json.loads, text.strip().splitlines())
        return History(head.pop("seed"), Setting(**head), [Step(**step) for step in steps])


class Violation(Exception):
    """A broken promise. Shortening keeps to the same `promise`."""

    def __init__(self, promise: str, detail: str) -> None:
        super().__init__(f"{promise}: {detail}")
        self.promise = promise
