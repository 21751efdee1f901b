"""JSON in and out. msgspec does the work; it refuses lone surrogates, which real transcripts hold."""

import json
from collections.abc import Mapping
from math import isfinite
from typing import Any

import msgspec

from foldlog.errors import InputError

Json = dict[str, Any]
MAX_DEPTH = 100
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
_SCALARS = frozenset({str, int, bool, type(None)})


def encode(value: Any, *, sort: bool = False) -> bytes:
    """Compact UTF-8 JSON, with any lone surrogate as its escape."""
    try:
        return msgspec.json.encode(value, order="sorted" if sort else None)
    except UnicodeEncodeError:
        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":"), sort_keys=sort)
    # The two halves of a pair are read back as one character, and must hash as that one does.
    joined = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    return text.encode("utf-8", "backslashreplace") if joined == text else encode(json.loads(joined), sort=sort)


def decode(data: bytes | str) -> Any:
    """Raises `json.JSONDecodeError` or another `ValueError`."""
    try:
        try:
            return msgspec.json.decode(data)
        except (msgspec.DecodeError, UnicodeError):
            return json.loads(data)
    except RecursionError:
        raise InputError(TOO_DEEP) from None


def plain(value: Any, depth: int = MAX_DEPTH) -> Any:
    """A private copy in JSON types alone, sharing its strings. An SDK's object becomes what that SDK would send."""
    kind = type(value)
    if kind in _SCALARS:
        return value
    if kind is float:
        return value if isfinite(value) else None  # as it would be read back
    if not depth:
        raise InputError(TOO_DEEP)
    if kind is dict:
        return {
            key if type(key) is str else str(key): item if type(item) is str else plain(item, depth - 1)
            for key, item in value.items()
        }
    if kind is list or kind is tuple:
        return [plain(item, depth - 1) for item in value]
    try:
        return plain(msgspec.to_builtins(value, enc_hook=_dump), depth)
    except RecursionError:
        raise InputError(TOO_DEEP) from None
    except TypeError as error:
        raise InputError(str(error)) from None


def _dump(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):
        return str.__str__(value)
    raise TypeError(f"a value of type {type(value).__name__} is not JSON")
