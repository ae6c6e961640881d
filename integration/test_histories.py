"""Random histories of real writers beside the daemon, and proof that their checks can fail."""

from collections import Counter
from contextlib import closing
from dataclasses import replace

import pytest

from histories import model
from histories.generate import CONTRACTS, WEIGHTS, generate
from histories.history import WRITERS, History
from histories.trials import Trials, shorten

# Each history runs both LanceDBs.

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
    assert {kind for kind in WEIGHTS if not kind.startswith(("upsert", "redeclare"))} < actions
    assert {"freeze", "kill"} < actions
    assert all(steps[a, w] for a in ("append", "delete", "update", "upsert") for w in WRITERS)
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


def test_shortening_keeps_only_the_steps_that_matter():
    history = generate(0, 200)
    culprits = [step for step in history.steps if step.action == "append"][1:8:3]

    def fails(candidate):
        return all(step in candidate.steps for step in culprits)

    assert shorten(history, fails, seconds=60).steps == culprits
