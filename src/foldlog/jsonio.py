"""JSON in and out. msgspec does the work; it refuses lone surrogates, which real transcripts hold."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec

from foldlog.errors import InputError

Json = dict[str, Any]
MAX_DEPTH = 100
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"


def encode(value: Any, *, sort: bool = False) -> bytes:
    """Compact UTF-8 JSON, with any lone surrogate as its escape."""
    try:
        return msgspec.json.encode(value, order="sorted" if sort else None)
    except UnicodeEncodeError:
        text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":"), sort_keys=sort)
        return text.encode("utf-8", "backslashreplace")


def decode(data: bytes | str) -> Any:
    """Raises `json.JSONDecodeError` or another `ValueError`."""
    try:
        try:
            return msgspec.json.decode(data)
        except (msgspec.DecodeError, UnicodeError):
            return json.loads(data)
    except RecursionError:
        raise InputError(TOO_DEEP) from None


def plain(value: Any) -> Any:
    """A private copy made of JSON types alone. An SDK's objects become what that SDK would send."""
    try:
        return msgspec.to_builtins(value, enc_hook=_dump, str_keys=True)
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
