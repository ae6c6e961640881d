import importlib
import os
import sys

import lancedb
import pytest


@pytest.fixture(autouse=True)
def isolated(keeper, monkeypatch):
    """Gives the package, in this process, the working folder and the home of `keeper`."""
    for name in list(os.environ):
        if name.upper().startswith(("AWS_", "LANCEKEEPER_", "XDG_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("STATE_DIRECTORY", str(keeper.state_dir))
    monkeypatch.chdir(keeper.home)


@pytest.fixture
def connection():
    return lancedb.connect("./db")


@pytest.fixture
def orders(connection):
    return connection.create_table("orders", [{"id": 1, "price": 2.5, "quantity": 4}])


@pytest.fixture
def docs(connection):
    return connection.create_table("docs", [{"id": 1, "text": "a"}, {"id": 2, "text": "b"}])


@pytest.fixture
def module(functions, tmp_path, monkeypatch):
    """The harness's functions, imported from a folder that only sys.path knows."""
    (tmp_path / "code").mkdir()
    (functions.home / "functions.py").rename(tmp_path / "code" / "app_functions.py")
    monkeypatch.syspath_prepend(tmp_path / "code")
    yield importlib.import_module("app_functions")
    del sys.modules["app_functions"]
