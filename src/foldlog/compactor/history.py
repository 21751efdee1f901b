"""A request's messages, copied and hashed only when somebody asks."""

import copy
from typing import Any

from foldlog.dialects.identity import canonical, digest
from foldlog.errors import InputError
from foldlog.jsonio import Json, plain


class History:
    def __init__(self, messages: list[Any], first_index: int = 0) -> None:
        self.messages = messages
        self._first_index = first_index  # in the request, where system messages come first
        self._entries: dict[int, tuple[Json, bytes, int]] = {}

    def _entry(self, index: int) -> tuple[Json, bytes, int]:
        entry = self._entries.get(index)
        if entry is None:
            try:
                message = plain(self.messages[index])
                if not isinstance(message, dict):
                    raise InputError(f"must be an object, not {type(self.messages[index]).__name__}")
            except InputError as error:
                raise self.error(index, error) from None
            data = canonical(message)
            entry = self._entries[index] = message, digest(data), len(data)
        return entry

    def json(self, index: int) -> Json:
        return self._entry(index)[0]

    def digest(self, index: int) -> bytes:
        return self._entry(index)[1]

    def size(self, index: int) -> int:
        return self._entry(index)[2]

    def twin(self, index: int) -> Any:
        """A private copy that stays equal to the message until the caller changes it."""
        message = self.messages[index]
        return self.json(index) if self.json(index) == message else copy.deepcopy(message)

    def error(self, index: int, cause: InputError) -> InputError:
        return InputError(f"message {self._first_index + index}: {cause}")
