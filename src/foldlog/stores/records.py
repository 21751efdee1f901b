"""Events as the bytes that a store keeps: a JSON array, so that a search can pass over them without decoding."""

import zlib
from typing import Any

from foldlog.errors import StoreError
from foldlog.jsonio import decode, encode
from foldlog.session import Event

_DEFLATE_BYTES = 512


def dump_event(event: Event) -> bytes:
    """Checkpoints and the like repeat what the originals say and are never searched, so long ones are deflated."""
    fields = (event.type, event.seq, event.time, event.data)
    body = encode((*fields, event.replace, event.sources) if event.replace or event.sources else fields)
    return body if len(body) < _DEFLATE_BYTES or event.is_original else zlib.compress(body)


def load_event(body: bytes) -> Event:
    try:
        fields = decode(body if body[:1] == b"[" else zlib.decompress(body))
        if len(fields) == 4:
            return Event(*fields)
        type, seq, logged, data, replace, sources = fields
        return Event(type, seq, logged, data, replace and tuple(replace), tuple(sources))
    except (ValueError, TypeError, zlib.error):
        raise StoreError("the store is damaged: an event cannot be read") from None


def load_json(body: bytes) -> Any:
    try:
        return decode(body)
    except ValueError:
        raise StoreError("the store is damaged: a record is not valid JSON") from None
