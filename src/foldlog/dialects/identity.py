"""When two messages are the same: blind to cache markers, key order, nulls, and a string versus one text block."""

from hashlib import sha256
from typing import Any

from foldlog.dialects.base import TEXT_PARTS
from foldlog.dialects.markers import MARKERS
from foldlog.jsonio import encode

_HASH_BYTES = 16


def canonical(message: Any) -> bytes:
    """Takes plain JSON. Stored chains depend on these exact bytes."""
    return encode(_essence(message), sort=True)


def digest(data: bytes) -> bytes:
    return sha256(data).digest()[:_HASH_BYTES]


def chain_root(salt: str) -> bytes:
    return digest(encode(["foldlog", salt]))


def chain_link(previous: bytes, message_digest: bytes) -> bytes:
    return digest(previous + message_digest)


def _essence(value: Any, *, is_data: bool = False) -> Any:
    if type(value) is list:
        return [_essence(item, is_data=is_data) for item in value]
    if type(value) is not dict:
        return value
    kept = {}
    for key, item in value.items():
        if type(item) is not str:
            if not is_data and (item is None or key in MARKERS):
                continue
            # A call's input is the model's own data: a null there means something.
            item = _essence(item, is_data=is_data or key == "input")
            if not is_data and type(item) is list and len(item) == 1 and _is_bare_text(item[0]):
                item = item[0]["text"]
        kept[key] = item
    return kept


def _is_bare_text(part: Any) -> bool:
    return type(part) is dict and len(part) == 2 and "text" in part and part.get("type") in TEXT_PARTS
