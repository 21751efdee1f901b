"""What the log formats share."""

from typing import TypeVar

import msgspec

from foldlog.errors import InputError

T = TypeVar("T")

NO_RESULT = "The log holds no result for this call."
NO_MESSAGES = "the log holds no messages"


def shaped(value: object, shape: type[T], line: int) -> T:
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        raise InputError(f"line {line}: malformed log record ({error})") from None
