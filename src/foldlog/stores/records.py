"""An event as bytes, before a store's format compresses it: an array in MessagePack, whose text needs no unescaping.

The array is JSON in format 1; where MessagePack cannot hold it, as with a lone surrogate; and where its message holds
a number, so that a search finds the digits.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import msgspec

from foldlog.errors import StoreError
from foldlog.jsonio import decode, encode
from foldlog.session import Event, Node

JSON_START = ord("[")
UNPACKING_FAILED = "the store is damaged: an event cannot be unpacked"

_to_msgpack = msgspec.msgpack.encode
_from_msgpack = msgspec.msgpack.Decoder(Event).decode
_json = msgspec.json.Decoder(Event)


class Format(Protocol):
    """How one version of the store keeps an event in its row."""

    def pack(self, event: Event) -> bytes: ...

    def unpack(self, bodies: Iterable[bytes]) -> Iterator[bytes]:
        """The records, each when it is asked for."""


def record_of(event: Event) -> bytes:
    try:
        return json_record(event) if _holds_number([event.data.get("message")]) else _to_msgpack(_fields(event))
    except (UnicodeEncodeError, OverflowError):
        return json_record(event)


def json_record(event: Event) -> bytes:
    return encode(_fields(event))


def _fields(event: Event) -> tuple[Any, ...]:
    fields = (event.type, event.seq, event.time, event.data)
    return (*fields, event.replace, event.sources) if event.replace or event.sources else fields


def _holds_number(values: Iterable[Any]) -> bool:
    for value in values:
        kind = type(value)
        if kind is dict or kind is list:
            if _holds_number(value.values() if kind is dict else value):
                return True
        elif kind is int or kind is float:
            return True
    return False


def load_events(records: Iterable[bytes]) -> list[Event]:
    records = list(records)
    try:
        try:
            if all(record[0] == JSON_START for record in records):
                return _json.decode_lines(b"\n".join(records))
            return _load_each(records, _json.decode)
        except (msgspec.DecodeError, UnicodeError, RecursionError):  # `decode` takes more, such as lone surrogates
            return _load_each(records, lambda record: msgspec.convert(decode(record), Event))
    except (ValueError, TypeError, IndexError, RecursionError, MemoryError, msgspec.DecodeError):
        raise StoreError("the store is damaged: an event cannot be read") from None


def _load_each(records: list[bytes], from_json: Callable[[bytes], Event]) -> list[Event]:
    return [from_json(record) if record[0] == JSON_START else _from_msgpack(record) for record in records]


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
