"""Random histories of real writers beside the daemon, and proof that their checks can fail."""

import json
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import lance
import pytest

from histories import model
from histories.audit import HINT
from histories.derived import DerivedAudit, outcome_of
from histories.generate import CONTRACTS, WEIGHTS, generate
from histories.history import CURRENT_WRITERS, OLDER_WRITERS, ROW_WRITES, History, Violation
from histories.place import Place
from histories.processes import Writers
from histories.trials import Trials, shorten
from histories.writer import arrow

SEEDS = range(10)
SHORTEN_SECONDS = 45


def short_history(seed):
    """Those of older writers are the longest, as only three seeds must cover what they can do.
    Lulls take seconds, and are left to `make torture`."""
    history = generate(seed, 35 if generate(seed, 1).setting.older_writers else 20)
    steps = [s for s in history.steps if not s.args.get("lull") and not s.args.get("tidy")]
    return replace(history, steps=steps)


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    with closing(Trials(tmp_path_factory.mktemp("histories"))) as trials:
        yield trials


@pytest.mark.parametrize("seed", SEEDS)
def test_random_history(trials, seed):
    history = short_history(seed)
    if violation := trials.run(history):
        pytest.fail(trials.explain(history, violation, SHORTEN_SECONDS), pytrace=False)


def test_the_seeds_cover_every_operation_and_setting():
    histories = [short_history(seed) for seed in SEEDS]
    steps = Counter((step.action, step.writer) for each in histories for step in each.steps)
    actions = {action for action, _ in steps}
    assert {
        kind for kind in WEIGHTS if not kind.startswith(("upsert", "redeclare", "write"))
    } < actions
    assert {"freeze", "kill", "kill_child", "await_upkeep"} < actions
    assert all(steps[a, w] for a in ROW_WRITES for w in (*CURRENT_WRITERS, *OLDER_WRITERS))
    settings = [each.setting for each in histories]
    assert {(s.stable_row_ids, s.contract) for s in settings} >= {
        (stable, contract) for stable in (False, True) for contract in CONTRACTS
    }
    assert {s.daemons for s in settings} == {1, 2}
    assert {(s.stable_row_ids, s.keep_versions_s is None) for s in settings if s.upkeep} == {
        (False, False),
        (True, True),
    }
    assert any(s.derived for s in settings)
    assert all(History.parse(str(each)) == each for each in histories)


def test_a_wrong_value_is_found_and_reported_with_its_history(trials, monkeypatch):
    for sql, formula in model.FORMULAS.items():
        monkeypatch.setitem(model.FORMULAS, sql, replace(formula, apply=lambda value, row: -1))
    monkeypatch.setattr("histories.play.LAST_WORD_SECONDS", 0)
    history = generate(1, 3)

    violation = trials.run(history, counts=False)

    assert violation.promise == "every value is right"
    report = trials.explain(history, violation, seconds=0)
    assert report.startswith("seed 1: ")
    assert "Without lancekeeper: no fault" in report
    assert report.endswith(str(history))


def test_a_write_that_a_stale_hint_loses_is_found(trials, monkeypatch):
    real_call, hints = Writers.call, []

    def call_with_the_hint_of_the_last_write(self, place, plain, step):
        hint = Path(place.table, HINT)
        if step.same_handle:
            hint.write_text(hints[-1])
        reply = real_call(self, place, plain, step)
        if step.action in ROW_WRITES:
            hints.append(json.dumps({"version": reply["after"]}))
        return reply

    monkeypatch.setattr(Writers, "call", call_with_the_hint_of_the_last_write)
    monkeypatch.setattr("histories.play.LAST_WORD_SECONDS", 0)

    violations = (trials.run(generate(seed, 40), counts=False) for seed in SEEDS)

    assert next(filter(None, violations)).promise == "no acknowledged write is lost"


@pytest.mark.parametrize("shown", [1, 5, 0], ids=["part", "both", "neither"])
def test_a_derived_version_between_old_and_new_rows_is_found(tmp_path, shown):
    place = Place(str(tmp_path))
    audit = DerivedAudit(place, Counter(), is_cleaned_by_us=False)
    old, new = ({"id": 1, "x": 0, "s": text, "tag": 7} for text in ("k02", "k03"))

    def commit(rows):
        types = {"chunk_index": model.INT, "chunk": model.TEXT, "tag": model.INT, "id": model.INT}
        rows = [dict(zip(types, (*row, 1), strict=True)) for row in rows]
        lance.write_dataset(arrow(rows, types), place.derived.table, mode="overwrite")
        audit.check_new_versions()

    audit.follow({1: old})
    commit(outcome_of(old))
    audit.follow({1: new})
    with pytest.raises(Violation, match="a key's derived rows change all at once"):
        commit((outcome_of(old) + outcome_of(new))[:shown])


def test_shortening_keeps_only_the_steps_that_matter():
    history = generate(0, 200)
    culprits = [step for step in history.steps if step.action == "append"][1:8:3]

    def fails(candidate):
        return all(step in candidate.steps for step in culprits)

    assert shorten(history, fails, seconds=60).steps == culprits
