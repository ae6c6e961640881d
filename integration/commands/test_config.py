"""The config file chooses tables and contracts."""

import pytest

from harness.binary import LEFT_OVER, USAGE


def test_most_specific_setting_wins(keeper, db):
    for name in ("special", "ordinary"):
        db.create({"x": [1]}, {"a": "x + 1", "b": "x + 2"}, name)
    keeper.configure(f"""
defaults:
  on_input_change: keep
tables:
  - path: {db.path}
  - path: {db.path}/special.lance
    on_input_change: recompute
    columns:
      b: {{on_input_change: keep}}
""")

    report = keeper.once()

    def contracts(name):
        return [column.contract for column in report.table(name).columns.values()]

    assert contracts("ordinary") == ["keep", "keep"]
    assert contracts("special") == ["recompute", "keep"]


def test_on_error_for_one_column(keeper, db):
    table = db.create({"x": [1, 0]}, {"strict": "10 / x", "lenient": "20 / x"})
    keeper.configure(f"""
tables:
  - path: {table.path}
    columns:
      strict: {{on_error: stop}}
""")

    keeper.once(expect=LEFT_OVER)

    assert (table.values("strict"), table.values("lenient")) == ([None, None], [20, None])


@pytest.mark.parametrize(
    ("yaml", "word"),
    [
        ("defaults: {on_eror: stop}", "on_eror"),
        ("defaults: {on_error: explode}", "explode"),
        ("defaults: {on_input_change: sometimes}", "sometimes"),
        ("defaults: [", "config.yaml"),
    ],
)
@pytest.mark.parametrize("command", ["once", "run"])
def test_bad_config_is_refused_before_any_work(keeper, db, command, yaml, word):
    table = db.create({"x": [1]}, {"c": "x * 2"})
    keeper.configure(yaml)
    with table.untouched():
        assert word in keeper.call(command, table, expect=USAGE).stderr


def test_missing_config_file(keeper, db):
    done = keeper.call("once", db, "--config", "absent.yaml", expect=USAGE)
    assert "absent.yaml" in done.stderr
