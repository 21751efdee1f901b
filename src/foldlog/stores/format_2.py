"""Store format 2: every record is an LZ4 block. Each open and search unpacks many, and LZ4 does that fastest."""

from collections.abc import Iterable, Iterator

from lz4.block import LZ4BlockError, compress, decompress

from foldlog.errors import StoreError
from foldlog.session import Event
from foldlog.stores.records import UNPACKING_FAILED, record_of

_THOROUGH_BYTES = 512
# What most records hold, for them to refer to: common words, then keys. One changed byte makes a new format.
_COMMON = (
    b" about after again already also another any are available because been before between both but can cannot change"
    b" check class code command complete contains continue could create current data default different directory does"
    b" each either environment error example existing first following found from function have here however if"
    b" implementation import include information instead into just like line list make message method module more must"
    b" name need new not number only or original other output please process provide read required result return"
    b" running same self should some specific string structure successfully such support system test than their them"
    b" then there these they this through time tool type under update used user using value was were what when where"
    b" whether which while will without would write you your. The file is in the of the to the and the for the on the"
    b" with the that the it is to be "
    b"\x94\xaaturn/start\xcd\x94\xa8turn/end\xcd\xa6reason\xa9completed"
    b"\x94\xaastep/start\xcd\x94\xa8step/end\xcd\x82\xa4turn\xa4step"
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


def pack(event: Event) -> bytes:
    record = record_of(event)
    # Checkpoints are few, but would take a third of the file.
    is_thorough = len(record) >= _THOROUGH_BYTES and not event.is_original
    body: bytes = compress(record, "high_compression" if is_thorough else "default", compression=4, dict=_COMMON)
    return body


def unpack(bodies: Iterable[bytes]) -> Iterator[bytes]:
    try:
        for body in bodies:
            yield decompress(body, -1, False, _COMMON)  # by keyword, the call takes longer than the work
    except (LZ4BlockError, ValueError, MemoryError, TypeError):
        raise StoreError(UNPACKING_FAILED) from None
