"""The README's steps, as a new user takes them."""

import re
import subprocess

from harness.binary import BINARY, ROOT


def test_the_first_steps_end_with_a_table_that_stays_filled(keeper, monkeypatch):
    readme = (ROOT / "README.md").read_text()
    python, shell = re.search(r"```python\n(.*?)```.*?```sh\n(.*?)```", readme, re.S).groups()
    (keeper.home / "bin").symlink_to(BINARY.parent)
    monkeypatch.chdir(keeper.home)
    names = {}
    exec(python, names)
    orders = names["orders"]

    def totals():
        return sorted(orders.to_arrow()["total"].to_pylist(), key=lambda total: total or 0)

    subprocess.run(["/bin/sh", "-ec", shell], env=keeper.environment, check=True)
    assert totals() == [10]

    orders.add([{"price": 1.0, "quantity": 3}])
    keeper.once("./db")
    orders.optimize()
    orders.add([{"price": 2.0, "quantity": 3}])
    with keeper.run("./db") as daemon:
        daemon.wait_until(lambda: totals() == [3, 6, 10])
