"""Writes a dict as a config file. The binary alone says what its keys mean."""

from __future__ import annotations

import json
import os
import site
import sys
import sysconfig
from collections.abc import Mapping
from datetime import timedelta
from functools import reduce
from pathlib import Path
from typing import Any, TypeAlias

from ._errors import UsageError
from ._targets import is_target, location_of

Config: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]
Upkeep: TypeAlias = bool | Mapping[str, Any]


def to_yaml(config: Mapping[str, Any]) -> bytes:
    return json.dumps(_plain(config, ()), ensure_ascii=False, indent=1).encode()  # JSON is YAML


def with_upkeep(config: Config | None, upkeep: Upkeep) -> Config | None:
    """Puts a mapping of settings for upkeep into the config's defaults."""
    if not isinstance(upkeep, Mapping):
        return config
    if not isinstance(config, Mapping | None):
        raise UsageError(
            "settings for upkeep cannot be added to a config file",
            remedy="Write them under defaults.upkeep in the file.",
        )
    config = config or {}
    return {**config, "defaults": {**(config.get("defaults") or {}), "upkeep": upkeep}}


def duration(time: float | timedelta) -> str:
    return f"{time.total_seconds() if isinstance(time, timedelta) else time:f}s"


def _plain(value: Any, keys: tuple[str, ...]) -> Any:
    """Converts the value under these keys into what JSON can hold."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {key: _plain(each, (*keys, key)) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each, keys) for each in value]
    if isinstance(value, timedelta):
        return duration(value)
    if is_target(value):  # the $ in a namespace's folder is no variable
        return location_of(value).replace("$", "$$")
    if keys[-1] == "type" and type(value).__module__.startswith("pyarrow"):
        return str(value)
    column = keys[2] if keys[:2] == ("tables", "columns") and len(keys) > 2 else None
    if callable(value):
        return _import_name(value, column)
    raise UsageError(
        f"the config's {'.'.join(map(str, keys))} cannot be of type {type(value).__name__}",
        remedy="Give it as it would be written in a config file.",
        column=column,
    )


def _import_name(function: Any, column: str | None) -> str:
    """Returns the module:name by which a worker finds this very function."""
    module = getattr(function, "__module__", None) or "__main__"
    name = getattr(function, "__qualname__", type(function).__name__)
    found = reduce(lambda o, part: getattr(o, part, None), name.split("."), sys.modules.get(module))
    # A module that was loaded from a file by hand is in sys.modules too, but no finder knows it.
    package = module.partition(".")[0]
    if (
        module != "__main__"
        and found == function
        and any(finder.find_spec(package, None) for finder in sys.meta_path)
    ):
        return f"{module}:{name}"
    raise UsageError(
        f"the function {name} runs in another process, which cannot import it",
        remedy="Move it into a module, at the top level, and import it from there.",
        column=column,
    )


def import_path() -> str:
    """Returns the PYTHONPATH with which workers import what this process can.

    It leaves out this interpreter's own libraries, as a function may name another interpreter.
    """
    stdlib = Path(sysconfig.get_path("stdlib"))
    own: list[str | Path] = [stdlib, *site.getsitepackages(), site.getusersitepackages()]
    archive = stdlib.with_name("python{}{}.zip".format(*sys.version_info))
    entries = [Path(entry).absolute() for entry in sys.path]
    added = [e for e in entries if e != archive and not any(map(e.is_relative_to, own))]
    return os.pathsep.join(map(str, added))
