"""Random histories of real writers beside the daemon, and proof that their checks can fail."""

import json
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from histories import model
from histories.audit import HINT
from histories.generate import CONTRACTS, WEIGHTS, generate
from histories.history import CURRENT_WRITERS, OLDER_WRITERS, ROW_WRITES, History
from histories.processes import Writers
from histories.trials import Trials, shorten

SEEDS = range(10)
OPERATIONS = 40
SHORTEN_SECONDS = 45


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    with closing(Trials(tmp_path_factory.mktemp("histories"))) as trials:
        yield trials


@pytest.mark.parametrize("seed", SEEDS)
def test_random_history(trials, seed):
    history = generate(seed, OPERATIONS)
    if violation := trials.run(history):
        pytest.fail(trials.explain(history, violation, SHORTEN_SECONDS), pytrace=False)


def test_the_seeds_cover_every_operation_and_setting():
    histories = [generate(seed, OPERATIONS) for seed in SEEDS]
    steps = Counter((step.action, step.writer) for each in histories for step in each.steps)
    actions = {action for action, _ in steps}
    assert {
        kind for kind in WEIGHTS if not kind.startswith(("upsert", "redeclare", "write"))
    } < actions
    assert {"freeze", "kill"} < actions
    assert all(steps[a, w] for a in ROW_WRITES for w in (*CURRENT_WRITERS, *OLDER_WRITERS))
    settings = [each.setting for each in histories]
    assert {(s.stable_row_ids, s.contract) for s in settings} >= {
        (stable, contract) for stable in (False, True) for contract in CONTRACTS
    }
    assert {s.daemons for s in settings} == {1, 2}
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

    violations = (trials.run(generate(seed, OPERATIONS), counts=False) for seed in SEEDS)

    assert next(filter(None, violations)).promise == "no acknowledged write is lost"


def test_shortening_keeps_only_the_steps_that_matter():
    history = generate(0, 200)
    culprits = [step for step in history.steps if step.action == "append"][1:8:3]

    def fails(candidate):
        return all(step in candidate.steps for step in culprits)

    assert shorten(history, fails, seconds=60).steps == culprits
