"""Store format 1: a record is JSON, compressed with Zstandard where that pays."""

import threading
from collections.abc import Iterable, Iterator

import zstandard

from foldlog.errors import StoreError
from foldlog.session import Event
from foldlog.stores.records import JSON_START, UNPACKING_FAILED, json_record

_MIN_BYTES = 512
_WORTHWHILE = 0.85  # of its size
# What most records hold, for them to refer to. One changed byte makes a new format.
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


def pack(event: Event) -> bytes:
    record = json_record(event)
    if len(record) < _MIN_BYTES:
        return record
    packed = _codecs.pack_original(record) if event.is_original else _codecs.pack(record)
    return packed if len(packed) < _WORTHWHILE * len(record) else record


def unpack(bodies: Iterable[bytes]) -> Iterator[bytes]:
    decompress = _codecs.unpack
    try:
        for body in bodies:
            yield body if body[0] == JSON_START else decompress(body)
    except (zstandard.ZstdError, MemoryError, TypeError, IndexError):
        raise StoreError(UNPACKING_FAILED) from None
