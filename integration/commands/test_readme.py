"""The README's steps, as a new user takes them."""

import subprocess

from harness.binary import BINARY
from harness.package import examples


def test_the_first_steps_end_with_a_table_that_stays_filled(keeper, monkeypatch):
    (keeper.home / "bin").symlink_to(BINARY.parent)
    monkeypatch.chdir(keeper.home)
    monkeypatch.setenv("STATE_DIRECTORY", str(keeper.state_dir))
    names = {}
    exec(examples("README.md")[0], names)
    orders = names["orders"]
    assert orders.to_arrow()["total"].to_pylist() == [10, 3]

    def newest(column):
        orders.checkout_latest()
        return sorted(orders.to_arrow()[column].to_pylist(), key=lambda value: value or 0)

    _, shell = examples("README.md", "sh")
    subprocess.run(["/bin/sh", "-ec", shell], env=keeper.environment, check=True)
    assert newest("bulk") == [False, True]

    orders.optimize()
    orders.add([{"price": 2.0, "quantity": 3}])
    with keeper.run("./db") as daemon:
        daemon.wait_until(lambda: newest("total") == [3, 6, 10])
