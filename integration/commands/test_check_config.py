"""`check-config` points at mistakes, and reads files as people save them."""

import pytest

from harness.binary import USAGE


@pytest.mark.parametrize(
    ("yaml", "line", "advice"),
    [
        ("workers: 2\ndefaults:\n  setle: 1s\n", 3, 'did you mean "settle"'),
        ("tables:\n  - path: db\n    columns:\n      c: {schedul: '@daily'}\n", 4, '"schedule"'),
        ("defaults:\n  on_error: skp\n", 2, 'did you mean "skip"'),
        ("# pacing\ndefaults:\n  max_delay: 5\n", 3, "with a unit"),
        ("defaults:\n  catch_up: hourly\n", 2, "five cron fields"),
        ("defaults:\n  time_zone: Berlin\n", 2, "Europe/Berlin"),
        ("memory: lots\n", 1, "512MiB"),
        ("workers: 1\ntables:\n  - ${UNSET_ROOT}/db\n", 3, "UNSET_ROOT"),
    ],
)
def test_mistake_gives_file_line_and_advice(keeper, yaml, line, advice):
    config = keeper.configure(yaml)
    said = keeper.call("check-config", config, expect=USAGE).stderr
    assert f"{config}:{line}: " in said
    assert advice in said


def test_bom_crlf_variables_and_paths_relative_to_the_file(keeper, db, tmp_path):
    table = db.create({"x": [1]}, {"c": "x * 2"})
    keeper.environment["DATABASE"] = db.path.name
    config = tmp_path / "saved.yaml"
    yaml = "memory: 512MiB\ndefaults:\n  max_delay: 1m30s\ntables:\n  - path: ${DATABASE}\n"
    config.write_text(yaml, encoding="utf-8-sig", newline="\r\n")

    assert str(table.path) in keeper.call("check-config", config).stdout
    keeper.once("--config", config)
    assert table.values("c") == [2]
