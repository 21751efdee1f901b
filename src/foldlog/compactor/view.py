"""A list of messages by which a caller names a conversation, and comparing a history with it."""

import copy
from collections.abc import Iterable
from contextlib import suppress
from itertools import compress, count
from operator import ne
from typing import Any

from foldlog.compactor.history import History


class View:
    """A list of messages that stands for the whole log so far: the originals, or a rendering of them.

    Past the first `rendered` originals, the one numbered `n` is at index `n - 1 - offset`.
    """

    def __init__(self, offset: int = 0, rendered: int = 0, generation: int | None = None) -> None:
        self.offset, self.rendered, self.generation = offset, rendered, generation
        self.twins: list[Any] = []
        self.digests: list[bytes] = []
        self.size = 0
        self._differed_at = 0  # a branch that was left behind differs at the same place each time

    def __len__(self) -> int:
        return len(self.twins)

    def extend(self, history: History, indexes: Iterable[int]) -> "View":
        for index in indexes:
            self.digests.append(history.digest(index))  # first, since others read both without the lock
            self.twins.append(history.twin(index))
            self.size += history.size(index)
        return self

    def first(self, length: int) -> "View":
        view, dropped = copy.copy(self), History(self.twins[length:])
        view.twins, view.digests = self.twins[:length], self.digests[:length]
        view.size -= sum(map(dropped.size, range(len(self) - length)))
        return view

    def opens(self, history: History) -> bool:
        """Whether the history begins with this list."""
        at, length = self._differed_at, len(self)
        if length > len(history.messages) or (at and at < length and history.digest(at) != self.digests[at]):
            return False
        return self.shared(history) == length

    def shared(self, history: History) -> int:
        """How many messages the two begin with. Only those that differ by `==` are hashed."""
        length = min(len(self), len(history.messages))
        with suppress(TypeError):  # lists are ordered by their first unequal items, and messages have no order
            _ = self.twins <= history.messages
            return length
        for index in compress(count(), map(ne, self.twins, history.messages)):
            if history.digest(index) != self.digests[index]:
                self._differed_at = index
                return index
            self.twins[index] = history.twin(index)  # a cache marker moved, say
        return length
