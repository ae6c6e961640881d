"""What the table must hold after a history, worked out without Lance or lancekeeper."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from histories.history import BACKFILL, LANCEDB38, Row, Step

INT, TEXT = "int", "text"
FIRST_COLUMNS = {"id": INT, "x": INT, "s": TEXT, "tag": INT}
INDEXED_TYPES = {
    "btree": (INT, TEXT),
    "bitmap": (INT, TEXT),
    "zonemap": (INT, TEXT),
    "inverted": (TEXT,),
}


@dataclass(frozen=True)
class Formula:
    reads: str
    gives: str
    # Of the input and the row's id. ZeroDivisionError is a failed row.
    apply: Callable[[Any, int], Any]


def _strict(function: Callable[[Any], Any]) -> Callable[[Any, int], Any]:
    return lambda value, _: None if value is None else function(value)


# No value is negative, so Python's division is SQL's.
FORMULAS = {
    "{} * 2": Formula(INT, INT, _strict(lambda n: n * 2)),
    "{} + 100": Formula(INT, INT, _strict(lambda n: n + 100)),
    "nullif({} % 3, 0)": Formula(INT, INT, _strict(lambda n: n % 3 or None)),
    "1000 / ({} % 11)": Formula(INT, INT, _strict(lambda n: 1000 // (n % 11))),
    "coalesce({}, 7) + id": Formula(INT, INT, lambda n, row: (7 if n is None else n) + row),
    "CAST({} AS STRING)": Formula(INT, TEXT, _strict(str)),
    "upper({})": Formula(TEXT, TEXT, _strict(str.upper)),
    "concat({}, 'z')": Formula(TEXT, TEXT, lambda text, _: (text or "") + "z"),
}


@dataclass(frozen=True)
class Computed:
    formula: str
    input: str
    follows: bool

    def value(self, of: Any, row_id: int) -> Any:
        return None if self.fails(of) else FORMULAS[self.formula].apply(of, row_id)

    def fails(self, of: Any) -> bool:
        try:
            FORMULAS[self.formula].apply(of, 0)
        except ZeroDivisionError:
            return True
        return False


@dataclass
class State:
    plain: dict[str, str] = field(default_factory=lambda: dict(FIRST_COLUMNS))
    computed: dict[str, Computed] = field(default_factory=dict)  # inputs first
    rows: dict[int, Row] = field(default_factory=dict)
    # By row and computed column: the results of all the inputs that the row has had.
    past: dict[int, dict[str, frozenset[Any]]] = field(default_factory=dict)

    def clone(self) -> "State":
        """Rows are replaced and never changed, so states share them."""
        return State(dict(self.plain), dict(self.computed), dict(self.rows), dict(self.past))

    @property
    def types(self) -> dict[str, str]:
        return self.plain | {name: FORMULAS[c.formula].gives for name, c in self.computed.items()}

    def is_loose(self, column: str) -> bool:
        """LanceDB refuses to drop or rename an input."""
        read = any(c.input == column for c in self.computed.values())
        return column in self.types and column not in FIRST_COLUMNS and not read

    def with_dependants(self, column: str) -> list[str]:
        found = [column]
        for name, computed in self.computed.items():
            if computed.input in found:
                found.append(name)
        return found

    def may_redefine(self, column: str, formula: Formula, input: str) -> bool:
        """Keeps inputs before their dependants, and the type of a column that others read."""
        if column not in self.computed or self.types.get(input) != formula.reads:
            return False
        names = list(self.computed)
        keeps_type = formula.gives == self.types[column] or self.is_loose(column)
        return keeps_type and input not in names[names.index(column) :]

    def due(self, stored: Row) -> Iterator[tuple[str, Any]]:
        """Yields what computing each column gives, from the inputs as they are stored."""
        unusable = set()
        for name, column in self.computed.items():
            of = stored[column.input]
            waits = of is None and column.input in unusable
            if waits or column.fails(of):
                unusable.add(name)
            yield name, None if waits else column.value(of, stored["id"])

    def wrong_values(self, stored: Row) -> Iterator[str]:
        for name, due in self.due(stored):
            got = stored[name]
            kept = not self.computed[name].follows and got is not None
            if got not in (self.past[stored["id"]][name] if kept else [due]):
                yield f"{name} of {stored} should be {due!r}"

    def remember(self) -> None:
        for row_id, row in self.rows.items():
            before, past = self.past.get(row_id, {}), dict[str, frozenset[Any]]()
            for name, column in self.computed.items():
                inputs = past.get(column.input) or [row[column.input]]
                results = frozenset(column.value(of, row_id) for of in inputs)
                past[name] = results | before.get(name, frozenset())
            self.past[row_id] = past
        self.past = {row_id: self.past[row_id] for row_id in self.rows}


class Model:
    def __init__(self, contract: str) -> None:
        self._contract = contract
        self.state = State()
        # The state after each operation since the last cleanup, which a restore can return to.
        self.earlier: list[State] = []

    def allows(self, step: Step) -> bool:
        """A shortened history may have lost what a step builds on."""
        state, args = self.state, step.args
        match step.action:
            case "upsert" if step.writer == BACKFILL and args["rows"][0]["id"] not in state.rows:
                return False  # it refuses a source that matches nothing
            case "update" | "upsert":
                return all(state.plain.get(name) == of for name, of in args["types"].items())
            case "declare":
                fits = state.types.get(args["input"]) == FORMULAS[args["formula"]].reads
                return fits and args["column"] not in state.types
            case "redefine":
                return state.may_redefine(args["column"], FORMULAS[args["formula"]], args["input"])
            case "add_column":
                return args["column"] not in state.types
            case "rename_column":
                return state.is_loose(args["column"]) and args["to"] not in state.types
            case "drop_column":
                return state.is_loose(args["column"])
            case "create_index":
                return state.types.get(args["column"]) in INDEXED_TYPES[args["kind"]]
            case "refresh" | "drop":
                return args["column"] in state.computed
            case "restore":
                return bool(args["back"] <= len(self.earlier))
        return True

    def apply(self, step: Step) -> None:
        state, args = self.state.clone(), step.args
        chosen = [row_id for row_id in state.rows if row_id in args.get("ids", ())]
        match step.action:
            case "append" | "upsert" | "overwrite":
                if step.action == "overwrite":
                    state = State()
                for row in args["rows"]:
                    if row["id"] in state.rows or args.get("insert", True):
                        old = state.rows.get(row["id"], dict.fromkeys(state.plain))
                        state.rows[row["id"]] = old | row
            case "delete":
                for row_id in chosen:
                    del state.rows[row_id]
            case "update":
                for row_id in chosen:
                    state.rows[row_id] = state.rows[row_id] | args["values"]
            case "declare":
                follows = {"recompute": True, "keep": False, "auto": step.writer != LANCEDB38}
                column = Computed(args["formula"], args["input"], follows[self._contract])
                state.computed[args["column"]] = column
            case "redefine":
                was = state.computed[args["column"]]
                column = replace(was, formula=args["formula"], input=args["input"])
                state.computed[args["column"]] = column
                cleared = state.with_dependants(args["column"]) if column != was else []
                state.past = {
                    row_id: {name: values for name, values in past.items() if name not in cleared}
                    for row_id, past in state.past.items()
                }
            case "drop":
                for name in state.with_dependants(args["column"]):
                    state = _renamed(state, name, None)
            case "add_column":
                state.plain[args["column"]] = INT
                for row_id, row in state.rows.items():
                    state.rows[row_id] = row | {args["column"]: row_id + 1 if args["sql"] else None}
            case "rename_column" | "drop_column":
                state = _renamed(state, args["column"], args.get("to"))
            case "restore":
                state = self.earlier[-args["back"]].clone()
        state.remember()
        self.state = state
        if args.get("cleanup"):
            self.earlier = []
        self.earlier.append(state)


def _renamed(state: State, old: str, new: str | None) -> State:
    """Without a new name the column is dropped."""

    def rename(of: dict[str, Any]) -> dict[str, Any]:
        pairs = ((new if name == old else name, value) for name, value in of.items())
        return {name: value for name, value in pairs if name is not None}

    return State(
        rename(state.plain),
        rename(state.computed),
        {row_id: rename(row) for row_id, row in state.rows.items()},
        {row_id: rename(past) for row_id, past in state.past.items()},
    )
