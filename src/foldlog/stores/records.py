"""Events as the bytes that a store keeps: each an array in MessagePack, whose text is read without unescaping.

The array is JSON in a store of format 1, and for what MessagePack cannot hold: a lone surrogate or a huge integer.
"""

from collections.abc import Iterable
from typing import Any

import msgspec

from foldlog.errors import StoreError
from foldlog.jsonio import decode, encode
from foldlog.session import Event, Node
from foldlog.stores.packing import packed, unpacked

_JSON_START = ord("[")

_from_msgpack = msgspec.msgpack.Decoder(Event).decode
_from_plain_json = msgspec.json.Decoder(Event).decode


def dump_event(event: Event, *, as_json: bool = False) -> bytes:
    fields: tuple[Any, ...] = (event.type, event.seq, event.time, event.data)
    if event.replace or event.sources:
        fields += event.replace, event.sources
    try:
        record = encode(fields) if as_json else msgspec.msgpack.encode(fields)
    except (UnicodeEncodeError, OverflowError):
        record = encode(fields)
    return packed(record, is_json=record[0] == _JSON_START, is_original=event.is_original)


def load_events(bodies: Iterable[bytes]) -> list[Event]:
    try:
        return [
            _from_json(record) if record[0] == _JSON_START else _from_msgpack(record) for record in unpacked(bodies)
        ]
    except (ValueError, TypeError, IndexError, RecursionError, MemoryError, msgspec.DecodeError):
        raise StoreError("the store is damaged: an event cannot be read") from None


def load_original(body: bytes) -> Node:
    (event,) = load_events([body])
    if not event.data.keys() >= {"message", "dialect", "number", "chain"}:
        raise StoreError(f"the store is damaged: the message at seq {event.seq} is misshapen")
    return Node.of(event)


def _from_json(record: bytes) -> Event:
    try:
        return _from_plain_json(record)
    except (msgspec.DecodeError, UnicodeError, RecursionError):  # `decode` takes more, such as lone surrogates
        return msgspec.convert(decode(record), Event)


def load_json(body: bytes) -> Any:
    try:
        return decode(body)
    except ValueError:
        raise StoreError("the store is damaged: a record is not valid JSON") from None
