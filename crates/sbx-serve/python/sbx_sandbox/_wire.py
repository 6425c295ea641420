"""Between Python's values and the protocol's."""

import binascii
import dataclasses
import functools
import json
import os
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

T = TypeVar("T")


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike | bytes):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable):
        return list(value)
    raise TypeError(f"sbx cannot take a {type(value).__name__} here")


_json = json.JSONEncoder(default=_plain, allow_nan=False, separators=(",", ":")).encode


def encode(message: dict[str, Any], params: Mapping[str, Any] | None = None) -> list[bytes]:
    """A line, and then the parameter `attachment` if there is one."""
    message, attached = {"jsonrpc": "2.0", **message}, []
    if params is not None:
        message["params"] = params = dict(params)
        if "attachment" in params:
            attached.append(params.pop("attachment"))
            message["attachment"] = len(attached[0])
    return [f"{_json(message)}\n".encode(), *attached]


def to_bytes(data: bytes | str) -> bytes:
    if isinstance(data, str):
        return data.encode()
    return data if isinstance(data, bytes) else bytes(memoryview(data))


def to_base64(data: bytes) -> str:
    return binascii.b2a_base64(data, newline=False).decode()


def decode(kind: type[T], value: Any) -> T:
    return typing.cast(T, _decoder(typing.cast(Any, kind))(value))


@functools.cache
def _decoder(kind: Any) -> Callable[[Any], Any]:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is bytes:
        return binascii.a2b_base64
    if origin is list:
        item = _decoder(arguments[0])
        return lambda value: [item(each) for each in value]
    if origin is dict:
        item = _decoder(arguments[1])
        return lambda value: {key: item(each) for key, each in value.items()}
    if origin is types.UnionType:
        item = _decoder(arguments[0])
        return lambda value: None if value is None else item(value)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        fields = [(name, _decoder(hint)) for name, hint in typing.get_type_hints(kind).items()]
        return lambda value: kind(**{name: field(value[name]) for name, field in fields})
    return lambda value: value
