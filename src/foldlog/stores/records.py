"""Events as the bytes that a store keeps: a JSON array, compressed with Zstandard where that pays."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
import zstandard

from foldlog.errors import StoreError
from foldlog.jsonio import Json, decode, encode
from foldlog.session import Event

_PLAIN = ord("[")  # the first byte of a record that is not compressed
_MIN_BYTES = 512
_WORTHWHILE = 0.85  # of its size
# What most records hold, for them to refer to. It is part of the store format: one changed byte makes a new format.
_COMMON = (
    b'["context/message",["compact/summary",{"summary":[{"type":"text","text":"<foldlog-checkpoint>\\n'
    b'{"type":"reasoning","encrypted_content":"{"type":"function_call_output","call_id":"call_","output":"'
    b'{"type":"message","content":[{"type":"output_text","annotations":[]}],"status":"completed"},"dialect":"responses"'
    b'{"type":"thinking","thinking":"","signature":"{"type":"tool_use","id":"toolu_","name":"","input":{"'
    b'[{"type":"tool_result","tool_use_id":"toolu_","cache_control":{"type":"ephemeral"}}]},"dialect":"anthropic"'
    b'","tool_calls":[{"id":"call_","type":"function","function":{"name":"","arguments":"{\\"'
    b'["user/message",{"message":{"role":"user","content":"'
    b'["tool/result",{"message":{"role":"tool","tool_call_id":"call_","content":"'
    b'["assistant/message",{"message":{"role":"assistant","content":""}}]},"dialect":"chat","number":,"chain":"'
)


class _Codecs(threading.local):
    def __init__(self) -> None:
        common = zstandard.ZstdCompressionDict(_COMMON, zstandard.DICT_TYPE_RAWCONTENT)
        self.unpack = zstandard.ZstdDecompressor(common).decompress
        self.pack = zstandard.ZstdCompressor(level=9, dict_data=common).compress
        # Every search unpacks the originals, and this level unpacks twice as fast.
        self.pack_original = zstandard.ZstdCompressor(level=-1, dict_data=common).compress


_codecs = _Codecs()
_decode_events = msgspec.json.Decoder(Event).decode_lines


def dump_event(event: Event) -> bytes:
    fields = (event.type, event.seq, event.time, event.data)
    body = encode((*fields, event.replace, event.sources) if event.replace or event.sources else fields)
    if len(body) < _MIN_BYTES:
        return body
    packed = _codecs.pack_original(body) if event.is_original else _codecs.pack(body)
    return packed if len(packed) < _WORTHWHILE * len(body) else body


def unpacked(bodies: Iterable[bytes]) -> Iterator[bytes]:
    unpack = _codecs.unpack
    try:
        for body in bodies:
            yield body if body[0] == _PLAIN else unpack(body)
    except (zstandard.ZstdError, MemoryError, TypeError, IndexError):
        raise StoreError("the store is damaged: an event cannot be unpacked") from None


def load_events(bodies: Sequence[bytes]) -> list[Event]:
    records = list(unpacked(bodies))
    try:
        try:
            return _decode_events(b"\n".join(records))
        except (msgspec.DecodeError, UnicodeError, RecursionError):  # `decode` takes more, such as lone surrogates
            return [_event(*decode(record)) for record in records]
    except (ValueError, TypeError):
        raise StoreError("the store is damaged: an event cannot be read") from None


def _event(type: str, seq: int, logged: float, data: Json, replace: Any = None, sources: Any = ()) -> Event:
    return Event(type, seq, logged, data, replace and tuple(replace), tuple(sources))


def load_json(body: bytes) -> Any:
    try:
        return decode(body)
    except ValueError:
        raise StoreError("the store is damaged: a record is not valid JSON") from None
