"""Reads a conversation from a file: a request body, a message array, JSON Lines or a coding agent's log."""

import codecs
import json
import logging
import math
import os
import re
import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO
from uuid import UUID

from foldlog import jsonio
from foldlog.dialects.agent_logs import request_from_log
from foldlog.errors import InputError, SettingError
from foldlog.jsonio import Json

MAX_BYTES = 256 << 20

logger = logging.getLogger("foldlog")


def read_request(path: str, *, whole: bool = False) -> Json | list[Any]:
    """The request in the file, or on stdin for "-". Its messages are not validated.

    With `whole`, an agent's log gives also what the agent itself compacted away.
    """
    name = name_of(path)
    try:
        return _parse(_read_text(path), path, name, whole)
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from None
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None


def name_of(path: str) -> str:
    return "stdin" if path == "-" else path if path.isprintable() else repr(path)


def refuse_overwrite(output: Path | None, inputs: Iterable[str]) -> None:
    if output and output.exists() and any(os.path.exists(path) and output.samefile(path) for path in inputs):
        raise SettingError(f"{output}: the output would overwrite the input")


def _read_text(path: str) -> str:
    if path == "-":
        data = _read_bounded(sys.stdin.buffer, 0)
    else:
        with open(path, "rb") as file:
            data = _read_bounded(file, os.fstat(file.fileno()).st_size)
    try:
        # Incremental, so that a line torn inside a character is an ordinary torn line.
        return codecs.getincrementaldecoder(json.detect_encoding(data))("surrogatepass").decode(data)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line}: not {error.encoding.upper()} text") from None


def _read_bounded(file: BinaryIO, known_size: int) -> bytes:
    if known_size > MAX_BYTES or len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise InputError(f"larger than the limit of {MAX_BYTES >> 20} MiB")
    return data


def _parse(text: str, path: str, name: str, whole: bool) -> Json | list[Any]:
    if not text or text.isspace():
        raise InputError("empty")
    try:
        value = _decode(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data" or "\n" in text[: error.pos].strip():
            raise _not_json(error, error.lineno) from None
        records = _records(text, name)
    else:
        if not isinstance(value, dict | list):
            raise InputError("not a request body, a message array or JSON Lines of messages")
        if isinstance(value, dict) and ("messages" in value or not value.keys() & {"role", "type"}):
            return value
        items = value if isinstance(value, list) else [value]
        if not all(isinstance(item, dict) for item in items):
            return items
        records = dict(enumerate(items, 1))  # a log gathered into an array is still that log
    open_rollout = partial(_parent_rollout, Path(path), set())
    return request_from_log(records, open_rollout, whole=whole) or list(records.values())


def _parent_rollout(fork: Path, opened: set[UUID], thread: UUID) -> dict[int, Json]:
    """Looks beside the fork, then in Codex's sessions/YEAR/MONTH/DAY folders if the fork lies in one."""
    if thread in opened:
        raise InputError("it is its own ancestor")
    opened.add(thread)
    pattern = f"rollout-*-{thread}.jsonl"
    found = [*fork.parent.glob(pattern)]
    found += [
        path for root in fork.resolve().parents if root.name == "sessions" for path in root.glob(f"*/*/*/{pattern}")
    ]
    if not found:
        raise InputError("its file is missing; put it beside the fork")
    return _records(_read_text(str(found[0])), found[0].name)


def _records(text: str, name: str) -> dict[int, Json]:
    """Each line's object, by line number."""
    # Not splitlines: U+2028 and its kin may stand unescaped inside a JSON string.
    lines = text.rstrip().split("\n")
    records = {}
    for number, line in enumerate(lines, 1):
        if not line or line.isspace():
            continue
        try:
            record = _decode(line)
        except json.JSONDecodeError as error:
            if number < len(lines) or not _is_torn(error):
                raise _not_json(error, number) from None
            logger.warning("%s: line %d: skipped, because it is cut short", name, number)
            break
        except ValueError as error:
            raise InputError(f"line {number}: {error}") from None
        if not isinstance(record, dict):
            raise InputError(f"line {number}: not a JSON object")
        records[number] = record
    return records


def _is_torn(error: json.JSONDecodeError) -> bool:
    """Whether an object ran out inside a string, a word or a number, or between two of them."""
    if not error.doc.lstrip().startswith("{") or error.msg == "Extra data":
        return False
    return error.msg.startswith("Unterminated") or bool(re.fullmatch(r"[\w.+\\-]*", error.doc[error.pos :]))


def _not_json(error: json.JSONDecodeError, line: int) -> InputError:
    return InputError(
        f"line {line}, column {error.colno}: not JSON ({error.msg.removesuffix(' at').removesuffix(' starting')})"
    )


def _decode(text: str) -> Any:
    value = jsonio.decode(text)
    level = [value]
    for _ in range(jsonio.MAX_DEPTH + 1):
        if not all(math.isfinite(item) for item in level if type(item) is float):
            raise InputError("holds NaN or an infinite number, which JSON cannot carry")
        containers = [item.values() if type(item) is dict else item for item in level if type(item) in (dict, list)]
        if not containers:
            return value
        level = [item for container in containers for item in container]
    raise InputError(jsonio.TOO_DEEP)
