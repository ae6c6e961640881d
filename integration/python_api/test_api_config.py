"""Configs as dicts, functions as callables, and the interpreter that runs them."""

import functools
import importlib.util
import json
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pytest

import lancekeeper
from harness.binary import BINARY
from harness.package import application, examples, loud, values


def test_a_callable_runs_in_the_working_folder(docs, module, functions):
    config = loud("db/docs.lance", module.shout, type=pa.string(), timeout=timedelta(minutes=1))
    config["tables"][0]["columns"]["marked"] = {"sql": "concat(loud, '\"é\\😀\n')"}
    assert lancekeeper.refresh(docs, config).current
    assert values(docs, "marked") == ['A"é\\😀\n', 'B"é\\😀\n']
    assert Path("seen").exists()


def test_a_handle_can_be_a_path_in_the_config(connection, module):
    connection.create_namespace(["prod"])
    table = connection.create_table("t", [{"id": 1, "text": "a"}], namespace_path=["prod"])
    lancekeeper.refresh(table, loud(table, module.shout))
    assert values(table, "loud") == ["A"]


def test_a_function_that_cannot_be_imported_is_refused(docs, module, tmp_path, monkeypatch):
    def local(texts):
        return texts

    (tmp_path / "by_hand.py").write_text("def f(texts): return texts")
    spec = importlib.util.spec_from_file_location("by_hand", tmp_path / "by_hand.py")
    by_hand = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(by_hand)
    monkeypatch.setitem(sys.modules, "by_hand", by_hand)

    for function in (local, lambda texts: texts, functools.partial(module.shout), by_hand.f):
        with pytest.raises(lancekeeper.UsageError, match="Move it into a module") as raised:
            lancekeeper.refresh(docs, loud(docs, function))
        assert raised.value.column == "loud"
    source = """
def f(texts): ...
try:
    lancekeeper.refresh("db", {"tables": [{"columns": {"c": {"function": {"python": f}}}}]})
except lancekeeper.UsageError as error:
    print(error)
"""
    with application(source) as app:
        assert "Move it into a module" in app.stdout.read()


def test_a_mistake_in_a_dict_has_the_binarys_message(docs):
    with pytest.raises(lancekeeper.UsageError, match='config: unknown key "setle"'):
        lancekeeper.refresh(docs, {"defaults": {"setle": "1s"}})
    with pytest.raises(lancekeeper.UsageError, match=r"defaults\.settle cannot be of type set"):
        lancekeeper.refresh(docs, {"defaults": {"settle": {1}}})


WHICH = """
import sys
def which(texts):
    record(texts.to_pylist())
    return [sys.executable] * len(texts)
"""


def test_workers_default_to_the_caller_then_to_the_binarys_environment(docs, functions, tmp_path):
    functions.define(WHICH)
    config = Path("config.yaml")
    config.write_text(json.dumps(loud("db/docs.lance", "functions.py:which")))
    lancekeeper.refresh(docs, config)
    assert values(docs, "loud") == [sys.executable] * 2

    environment = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "judge.pth").write_text(str(Path(pa.__file__).parents[1]))
    Path("linked").symlink_to(shutil.copy(BINARY, environment / "bin"))
    docs.add([{"id": 3, "text": "c"}])
    subprocess.run(["./linked", "once", "--config", config], check=True)
    docs.checkout_latest()
    # Another interpreter computes no row again, even from the fingerprints alone.
    assert values(docs, "loud") == [sys.executable] * 2 + [str(environment / "bin" / "python")]
    functions.keeper.forget()
    lancekeeper.refresh(docs, config)
    assert len(Path("seen").read_text().splitlines()) == 3


def test_the_example_in_the_docs(docs):
    Path("words.py").write_text(examples("docs/functions.md")[0])
    opening = "import lancedb; docs = lancedb.connect('./db').open_table('docs')\n"
    with application(opening + examples("docs/python.md")[0]) as app:
        assert "words  current  2" in app.stdout.read()
