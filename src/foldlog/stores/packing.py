"""Zstandard for records, where it pays."""

import threading
from collections.abc import Iterable, Iterator

import zstandard

from foldlog.errors import StoreError

_PACKED = zstandard.FRAME_HEADER[0]
_MIN_BYTES = 512
_WORTHWHILE = 0.85  # of its size
# Every search unpacks the originals, and their level unpacks three times as fast as the usual ones. The rest are
# mostly checkpoints, which would take a third of the file; leaving out short matches makes them faster to unpack.
_FOR_ORIGINALS = zstandard.ZstdCompressionParameters(compression_level=-1)
_FOR_THE_REST = zstandard.ZstdCompressionParameters(compression_level=9, min_match=7)

# What most records hold, for them to refer to. Both are part of the store format: one changed byte makes a new format.
_COMMON_JSON = (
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
_COMMON_MSGPACK = (
    b"\xa4type\xa9reasoning\xb1encrypted_content\xa4type\xb4function_call_output\xa7call_id\xa6output"
    b"\xa4type\xaboutput_text\xabannotations\x90\xa6status\xa9completed\xa7dialect\xa9responses\xa6number"
    b"\xa4type\xa8thinking\xa8thinking\xa9signature\x84\xa4type\xa8tool_use\xa2id\xbetoolu_\xa4name\xa5input"
    b"\xa4type\xabtool_result\xabtool_use_id\xbetoolu_\xadcache_control\x81\xa4type\xa9ephemeral"
    b"\xa7content\x91\x82\xa4type\xa4text\xa4text\xa7dialect\xa9anthropic\xa6number"
    b"\x94\xacuser/message\xcd\x84\xa7message\x82\xa4role\xa4user\xa7content\xda"
    b"\x94\xabtool/result\xcd\x84\xa7message\x83\xa4role\xa4tool\xactool_call_id\xbdcall_"
    b"\x94\xb1assistant/message\xcd\x84\xa7message\x83\xa4role\xa9assistant\xa7content\xda"
    b"\xaatool_calls\x91\x83\xa2id\xbdcall_\xa4type\xa8function\xa8function\x82\xa4name\xa9arguments"
    b"\xa7dialect\xa4chat\xa6number\xa5chain\xd9 "
)


class _Codecs(threading.local):
    def __init__(self) -> None:
        # A record refers back from the dictionary's end, so what format 1 packed unpacks with the longer one too.
        first, both = (
            zstandard.ZstdCompressionDict(common, zstandard.DICT_TYPE_RAWCONTENT)
            for common in (_COMMON_JSON, _COMMON_MSGPACK + _COMMON_JSON)
        )
        self.unpack = zstandard.ZstdDecompressor(both).decompress
        self.pack = {
            (is_json, is_original): zstandard.ZstdCompressor(dict_data=common, compression_params=settings).compress
            for is_json, common in ((True, first), (False, both))
            for is_original, settings in ((True, _FOR_ORIGINALS), (False, _FOR_THE_REST))
        }


_codecs = _Codecs()


def packed(record: bytes, *, is_json: bool, is_original: bool) -> bytes:
    if len(record) < _MIN_BYTES:
        return record
    body = _codecs.pack[is_json, is_original](record)
    return body if len(body) < _WORTHWHILE * len(record) else record


def unpacked(bodies: Iterable[bytes]) -> Iterator[bytes]:
    unpack = _codecs.unpack
    try:
        for body in bodies:
            yield unpack(body) if body[0] == _PACKED else body
    except (zstandard.ZstdError, MemoryError, TypeError, IndexError):
        raise StoreError("the store is damaged: an event cannot be unpacked") from None
