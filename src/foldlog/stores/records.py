"""An event as bytes, before a store's format compresses it: an array in MessagePack, whose text needs no unescaping.

The array is JSON in format 1, and for what MessagePack cannot hold: a lone surrogate or a huge integer.
"""

from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import msgspec

from foldlog.errors import StoreError
from foldlog.jsonio import decode, encode
from foldlog.session import Event, Node

JSON_START = ord("[")
UNPACKING_FAILED = "the store is damaged: an event cannot be unpacked"

_from_msgpack = msgspec.msgpack.Decoder(Event).decode
_from_json_lines = msgspec.json.Decoder(Event).decode_lines


class Format(Protocol):
    """How one version of the store keeps an event in its row."""

    def pack(self, event: Event) -> bytes: ...

    def unpack(self, bodies: Iterable[bytes]) -> Iterator[bytes]:
        """The records, each when it is asked for."""


def record_of(event: Event) -> bytes:
    try:
        return msgspec.msgpack.encode(_fields(event))
    except (UnicodeEncodeError, OverflowError):
        return json_record(event)


def json_record(event: Event) -> bytes:
    return encode(_fields(event))


def _fields(event: Event) -> tuple[Any, ...]:
    fields = (event.type, event.seq, event.time, event.data)
    return (*fields, event.replace, event.sources) if event.replace or event.sources else fields


def load_events(records: Iterable[bytes]) -> list[Event]:
    records = list(records)
    try:
        try:
            if records and records[0][0] == JSON_START:
                return _from_json_lines(b"\n".join(records))
            return list(map(_from_msgpack, records))
        except (msgspec.DecodeError, UnicodeError, RecursionError):  # of both kinds, or with a lone surrogate
            return list(map(_load_event, records))
    except (ValueError, TypeError, IndexError, RecursionError, MemoryError, msgspec.DecodeError):
        raise StoreError("the store is damaged: an event cannot be read") from None


def _load_event(record: bytes) -> Event:
    return msgspec.convert(decode(record), Event) if record[0] == JSON_START else _from_msgpack(record)


def load_original(record: bytes) -> Node:
    (event,) = load_events([record])
    if not event.data.keys() >= {"message", "dialect", "number", "chain"}:
        raise StoreError(f"the store is damaged: the message at seq {event.seq} is misshapen")
    return Node.of(event)


def load_json(body: bytes) -> Any:
    try:
        return decode(body)
    except ValueError:
        raise StoreError("the store is damaged: a record is not valid JSON") from None
