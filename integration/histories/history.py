"""A history is plain data. Any part of one is a history too, which is how it is shortened."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

# A history has the writers of one generation, since the older cannot write all that the newer do.
LANCEDB42, PYLANCE15 = CURRENT_WRITERS = ("lancedb42", "pylance15")
LANCEDB38, LANCEDB40, PYLANCE14 = OLDER_WRITERS = ("lancedb38", "lancedb40", "pylance14")
BACKFILL, COMMAND = "lancekeeper backfill", "lancekeeper"

# These redo themselves after a conflict. The rest may fail on one, but not under a hold.
ROW_WRITES = {"append", "delete", "update", "upsert"}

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
    older_writers: bool = False
    upkeep: bool = False
    indexes: dict[str, str] = field(default_factory=dict)  # declared, by column
    keep_versions_s: int | None = None
    derived: bool = False

    @property
    def writers(self) -> tuple[str, ...]:
        """The LanceDBs, then pylance."""
        return OLDER_WRITERS if self.older_writers else CURRENT_WRITERS


@dataclass(frozen=True)
class Step:
    """An operation of a writer or, without one, something that befalls the daemon."""

    action: str
    writer: str = ""
    args: dict[str, Any] = field(default_factory=dict)
    # A writer waits with its handle open, so that the daemon's commits make that stale.
    wait_ms: float = 0
    # The writer uses the handle of its last write again, as a long-lived application does.
    same_handle: bool = False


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
