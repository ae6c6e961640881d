"""Turns what a user holds into a location, and the environment that reaches it.

Handles are known by their attributes, so neither LanceDB nor pylance is imported.
"""

from __future__ import annotations

import os
import re
from collections.abc import Coroutine, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

from ._errors import UsageError


class Handle(Protocol):
    """A LanceDB connection or table, of either API, or a pylance dataset."""

    @property
    def uri(self) -> object: ...


class NamespaceConnection(Protocol):
    """The asynchronous connection to a namespace has no `uri`."""

    def namespace_client(self) -> object: ...


Target: TypeAlias = str | os.PathLike[str] | Handle | NamespaceConnection
StorageOptions: TypeAlias = Mapping[str, str]

# Any other option is the variable of its own name. The endpoint takes the
# variable that has precedence, so that no inherited one overrides it.
_VARIABLES = {
    "AWS_ENDPOINT": "AWS_ENDPOINT_URL_S3",
    "AWS_ENDPOINT_URL": "AWS_ENDPOINT_URL_S3",
    "AWS_TOKEN": "AWS_SESSION_TOKEN",
}


@dataclass(frozen=True)
class Located:
    """A target, as the binary needs it."""

    location: str
    handle: object
    environment: dict[str, str] = field(repr=False)  # it holds keys

    def show_newest(self) -> None:
        """Moves a table's handle to the newest version."""
        _get(self.handle, "checkout_latest")


def locate(target: Target, storage_options: StorageOptions | None = None) -> Located:
    location = location_of(target)
    variables = _variables(_options_of(target)) if location.startswith("s3") else {}
    variables |= _variables(storage_options or {})
    environment = dict(os.environ)
    if "AWS_ACCESS_KEY_ID" in variables:  # an inherited token belongs to other keys
        environment.pop("AWS_SESSION_TOKEN", None)
    return Located(location, target, environment | variables)


def is_target(value: object) -> bool:
    if isinstance(value, str | os.PathLike):
        return True
    # Asked of the class, as a data frame would answer for a column named uri.
    return hasattr(type(value), "uri") or hasattr(type(value), "namespace_client")


def location_of(target: Target) -> str:
    if not is_target(target):
        raise UsageError(
            f"{type(target).__name__} is no table or database",
            remedy="Pass a path, a LanceDB connection or table, or a pylance dataset.",
        )
    location = os.fspath(target) if isinstance(target, str | os.PathLike) else _uri_of(target)
    # The binary refuses these too, but by then they would show among its arguments.
    if re.match(r"[\w+]+://([^/]*@|.*\?.*=)", location) and not location.startswith("file:"):
        raise UsageError(
            "a URL takes no keys and no query", remedy="Pass those settings as storage_options."
        )
    return location


def _uri_of(handle: object) -> str:
    if _is_served(handle):
        raise UsageError(
            "a server may manage these tables' versions, and would not see our commits",
            remedy="Use tables in a folder, on S3, or in a directory namespace.",
        )
    uri = str(_get(handle, "uri") or "namespace://dir")
    if uri == "namespace://dir":
        uri = _namespace_properties(handle).get("root", uri)
    if branch := _get(handle, "current_branch"):
        raise UsageError(
            f"the handle is on the branch {branch!r}, and branches are not supported",
            remedy="Open the table without a branch.",
            table=uri,
        )
    return uri


def _is_served(handle: object) -> bool:
    connection = getattr(handle, "_conn", handle)
    client = getattr(handle, "_namespace_client", None)
    return (
        type(handle).__module__.startswith("lancedb.remote")
        or any(
            getattr(each, "_namespace_client_impl", None) not in (None, "dir")
            for each in (handle, connection)
        )
        or (client is not None and type(client).__name__ != "DirectoryNamespace")
    )


def _namespace_properties(handle: object) -> Mapping[str, str]:
    return getattr(handle, "_namespace_client_properties", None) or {}


def _options_of(handle: object) -> dict[str, str]:
    """Returns a handle's storage options, on top of its connection's."""
    options = _options_of(connection) if (connection := getattr(handle, "_conn", None)) else {}
    for key, value in _namespace_properties(handle).items():
        if key.startswith("storage."):
            options[key.removeprefix("storage.")] = value
    for name in ("storage_options", "initial_storage_options", "latest_storage_options"):
        options |= _get(handle, name) or {}
    return options


def _variables(options: StorageOptions) -> dict[str, str]:
    named = {"AWS_" + key.upper().removeprefix("AWS_"): value for key, value in options.items()}
    return {_VARIABLES.get(name, name): str(value) for name, value in named.items()}


def _get(handle: object, name: str) -> Any:
    """Reads what is a property on one kind of handle, and a method or coroutine on another."""
    value = getattr(handle, name, None)
    if callable(value):
        value = value()
    if isinstance(value, Coroutine):
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as thread:  # this one may be running a loop already
            return thread.submit(asyncio.run, value).result()
    return value
