"""Makes the history of a seed. It depends on nothing else."""

import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from histories.history import (
    BACKFILL,
    COMMAND,
    LANCEDB38,
    LANCEDB40,
    ROW_WRITES,
    History,
    Row,
    Setting,
    Step,
)
from histories.model import FIRST_COLUMNS, FORMULAS, INT, Model

# Few names, so that one is often used again for something else.
NAMES = ["a", "b", "c", "d", "e", "f"]

WEIGHTS = {
    "append": 14,
    "delete": 6,
    "update": 9,
    "upsert_full": 4,
    "upsert_partial": 4,
    "upsert_in_place": 7,
    "upsert_by_backfill": 2,
    "compact": 4,
    "optimize": 4,
    "optimize_indices": 3,
    "cleanup": 3,
    "write_across_cleanup": 4,
    "create_index": 6,
    "drop_index": 1.5,
    "declare": 3,
    "redeclare": 3,
    "redefine": 2,
    "drop": 1,
    "add_column": 2,
    "rename_column": 3,
    "drop_column": 2,
    "restore": 3,
    "overwrite": 0.7,
    "refresh": 5,  # few histories have a LanceDB that can
}

# A daemon compacts this many small fragments at once. For fewer, it waits until the table is idle.
MANY_FRAGMENTS = 16
KEEP_VERSIONS_SECONDS = 2
DECLARED_INDEXES = {"id": "btree", "s": "fts", "tag": "bitmap", "a": "btree", "b": "bitmap"}

# Taken in turn, so that a few seeds in a row meet each with both kinds of row id.
CONTRACTS = ["recompute", "auto", "keep", "recompute", "auto"]


def generate(seed: int, operations: int, upkeep: bool = False, derived: bool = False) -> History:
    """Some seeds have upkeep or a derived table unasked."""
    rng = random.Random(seed)
    setting = Setting(
        file_format=rng.choice(["2.1", "2.2"]),
        stable_row_ids=seed % 2 == 1,
        v2_manifest_names=rng.random() < 0.7,
        contract=CONTRACTS[seed // 2 % len(CONTRACTS)],
        zone_maps=rng.choice([[], ["x", "a"], ["s", "a", "b"]]),
        settle_ms=rng.choice([0, 0, 5, 30]),
        give_way_ms=rng.choice([0, 0, 300]),
        daemons=rng.choice([1, 1, 1, 2]),
        older_writers=seed % 10 in (2, 3, 7),
        derived=derived or seed % 10 == 9,
    )
    if upkeep or seed % 10 in (8, 9):
        # LanceDB up to 0.40 is not safe beside a cleanup that it does not expect.
        cleans = not setting.older_writers and seed % 3 != 0
        indexes = dict(rng.sample([*DECLARED_INDEXES.items()], rng.randint(1, 4)))
        if setting.older_writers and setting.stable_row_ids:
            indexes = {"s": "fts"}  # pylance 15 builds the others in a form that keeps them out
        keep = KEEP_VERSIONS_SECONDS if cleans else None
        setting = replace(setting, upkeep=True, indexes=indexes, keep_versions_s=keep)
    generator = _Generator(rng, setting)
    steps: list[Step] = []
    for step in generator.steps():
        if generator.model.allows(step):
            steps.append(step)
            if step.writer:
                generator.model.apply(step)
                if (operations := operations - 1) == 0:
                    break
    return History(seed, setting, steps)


class _Generator:
    def __init__(self, rng: random.Random, setting: Setting) -> None:
        self.rng = rng
        self.setting = setting
        self.model = Model(setting.contract)
        self.next_id = 0
        *self.lancedbs, self.pylance = setting.writers
        # Each history favours some operations, or they would all be alike.
        self.weights = [weight * rng.choice([0.3, 1, 1, 3]) for weight in WEIGHTS.values()]
        self.kills = rng.random() < 0.3 or setting.upkeep

    def steps(self) -> Iterator[Step]:
        rng = self.rng
        yield from self.operation("append")
        while True:
            while len(self.model.state.computed) < 2 and self.free_names():
                yield from self.operation("declare")
            yield from self.operation(rng.choices(list(WEIGHTS), self.weights)[0])
            if self.setting.upkeep and rng.random() < 0.15:
                yield from self.meeting_with_upkeep()
                continue
            # A pass takes some milliseconds, so these mostly meet one under way.
            luck, wait_ms = rng.random(), round(self.setting.settle_ms + rng.expovariate(1 / 5), 1)
            if luck < 0.25:
                yield Step("freeze", "", {"operations": rng.randint(1, 4)}, wait_ms)
            elif luck < 0.33 and self.kills:
                yield Step("kill", "", {"forget": rng.random() < 0.3}, wait_ms)
            elif luck > 0.93:
                yield Step("check")

    def meeting_with_upkeep(self) -> Iterator[Step]:
        """Has a step of upkeep begin, so that the next operations or a mishap fall into it."""
        rng, is_lull = self.rng, self.rng.random() < 0.15
        if not is_lull:
            rows = self.rows(self.new_ids(MANY_FRAGMENTS), self.model.state.plain)
            yield self.step("append", self.pylance, rows=rows, scattered=True)
        elif rng.random() < 0.4:
            yield Step("check", "", {"tidy": True})
            return
        yield Step("await_upkeep", "", {"lull": is_lull})
        luck, wait_ms = rng.random(), round(rng.expovariate(1 / 40), 1)
        if luck < 0.35:
            yield Step("freeze", "", {"operations": rng.randint(1, 4)}, wait_ms)
        elif luck < 0.45:
            yield Step("kill", "", {"forget": rng.random() < 0.3}, wait_ms)
        elif luck < 0.55:
            yield Step("kill_child", "", {}, wait_ms)
        elif luck < 0.85:
            yield Step("let_upkeep_end")
            yield Step("check")

    def operation(self, kind: str) -> Iterator[Step]:
        rng, state = self.rng, self.model.state
        column = rng.choice([*filter(state.is_loose, state.types)] or NAMES)
        new_name = rng.choice(self.free_names() or NAMES)
        match kind:
            case "append":
                yield self.step(kind, rows=self.rows(self.new_ids(), state.plain))
            case "overwrite":
                yield self.step(kind, rows=self.rows(self.new_ids(), FIRST_COLUMNS))
            case "delete":
                yield self.step(kind, ids=self.some_ids())
            case "update":
                types = self.some_columns()
                values = {name: self.value(of) for name, of in types.items()}
                yield self.step(kind, ids=self.some_ids(), values=values, types=types)
            case "upsert_full" | "upsert_partial" | "upsert_in_place":
                if kind == "upsert_in_place":
                    yield self.step("create_index", column="id", kind="btree")
                types = state.plain if kind == "upsert_full" else {"id": INT} | self.some_columns()
                insert = kind != "upsert_in_place" and rng.random() < 0.7
                rows = self.rows(self.some_ids() + self.new_ids()[:2], types)
                yield self.step("upsert", rows=rows, types=types, insert=insert)
            case "upsert_by_backfill":
                types = {"id": INT} | self.some_columns()
                rows = self.rows(self.some_ids(), types)
                yield self.step("upsert", BACKFILL, rows=rows, types=types, insert=False)
            case "compact":
                target, defer = rng.choice([10, 30, 1000]), rng.random() < 0.15
                defer = defer and not (self.setting.upkeep and rng.random() < 0.8)  # it ends upkeep
                yield self.step(kind, self.pylance, target=target, defer_remap=defer)
            case "optimize":
                yield self.step(kind, *self.lancedbs, cleanup=rng.random() < 0.3)
            case "optimize_indices":
                yield self.step(kind, self.pylance)
            case "cleanup":
                yield self.step(kind, self.pylance, cleanup=True, unverified=rng.random() < 0.3)
            case "write_across_cleanup":
                writer = rng.choice(self.setting.writers)
                yield self.step("append", writer, rows=self.rows(self.new_ids(), state.plain))
                yield Step("check")  # so that our commits follow the writer's
                yield self.step("cleanup", self.pylance, cleanup=True, unverified=False)
                for step in self.operation(
                    rng.choice(["append", "delete", "update", "upsert_full"])
                ):
                    yield replace(step, writer=writer, same_handle=True)
            case "create_index":
                index = rng.choice(["btree", "bitmap", "zonemap", "zonemap", "inverted"])
                column = rng.choice([*state.types, *state.computed, *state.computed])
                writers = (
                    [self.pylance] if index in ("zonemap", "inverted") else self.setting.writers
                )
                yield self.step(kind, *writers, column=column, kind=index)
            case "drop_index":
                yield self.step(kind, which=rng.randrange(100))
            case "declare":
                yield self.declaration(new_name)
            case "redeclare":
                yield self.step("drop_column", column=column)
                yield self.declaration(column)
            case "redefine":
                declaration = self.declaration(rng.choice([*state.computed] or NAMES))
                yield replace(declaration, action=kind, writer=COMMAND)
            case "drop":
                yield self.step(kind, COMMAND, column=rng.choice([*state.computed] or NAMES))
            case "add_column":
                yield self.step(kind, column=new_name, sql=rng.random() < 0.6)
            case "rename_column":
                yield self.step(kind, column=column, to=new_name)
            case "drop_column":
                yield self.step(kind, column=column)
            case "restore" if self.setting.keep_versions_s is None:
                yield self.step(kind, back=rng.randint(1, 8), ours=rng.randrange(4))
            case "refresh" if self.setting.contract == "recompute" and self.setting.older_writers:
                yield self.step(kind, LANCEDB40, column=rng.choice([*state.computed] or NAMES))

    def step(self, action: str, /, *writers: str, **args: Any) -> Step:
        wait_ms = self.rng.choice([0, 0, 0, 5, 15, 40])
        same_handle = action in ROW_WRITES and self.rng.random() < 0.4
        writer = self.rng.choice(writers or self.setting.writers)
        return Step(action, writer, args, wait_ms, same_handle)

    def declaration(self, name: str) -> Step:
        types = self.model.state.types
        read = self.rng.choice(["x", "s", *(each for each in types if each != "id")])
        formula = self.rng.choice([sql for sql, f in FORMULAS.items() if f.reads == types[read]])
        writers = (LANCEDB38, LANCEDB40, LANCEDB40) if self.setting.older_writers else (COMMAND,)
        return self.step("declare", *writers, column=name, formula=formula, input=read)

    def free_names(self) -> list[str]:
        return [name for name in NAMES if name not in self.model.state.types]

    def new_ids(self, count: int = 0) -> list[int]:
        first = self.next_id
        self.next_id += count or self.rng.choice([1, 2, 5, 9, 14])
        return list(range(first, self.next_id))

    def some_ids(self) -> list[int]:
        """A run of neighbours often is a whole fragment."""
        ids = list(self.model.state.rows) or [-1]
        if self.rng.random() < 0.4:
            start = self.rng.randrange(len(ids))
            return ids[start : start + self.rng.randint(1, 16)]
        return self.rng.sample(ids, min(len(ids), self.rng.randint(1, 4)))

    def some_columns(self) -> dict[str, str]:
        plain = self.model.state.plain
        names = self.rng.sample([name for name in plain if name != "id"], self.rng.randint(1, 2))
        return {name: plain[name] for name in names}

    def rows(self, ids: list[int], types: dict[str, str]) -> list[Row]:
        return [{name: self.value(of) for name, of in types.items()} | {"id": i} for i in ids]

    def value(self, of: str) -> int | str | None:
        number = self.rng.randrange(60)
        return None if self.rng.random() < 0.15 else number if of == INT else f"k{number:02}"
