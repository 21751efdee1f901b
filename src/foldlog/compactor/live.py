"""The conversations that are kept in memory: a bounded set, indexed by how their lists of messages end."""

import threading
from collections import OrderedDict
from typing import NamedTuple

from foldlog.compactor.conversation import Conversation
from foldlog.compactor.history import History

MAX_LIVE = 256
MAX_LIVE_BYTES = 256 << 20
_NEAR_END, _MAX_COMPARED = 12, 32

Head = tuple[bytes, int, bytes]  # the chain's root, a view's length and its last digest; also without its last message


class _Entry(NamedTuple):
    conversation: Conversation
    heads: set[tuple[Head, bytes]]  # each with its view's first digest
    size: int


class Live:
    """Safe across threads."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._entries: OrderedDict[str, _Entry] = OrderedDict()  # by session id, the longest idle first
        self._by_head: dict[Head, list[tuple[bytes, Conversation]]] = {}
        self._size = 0

    def get(self, id: str) -> Conversation | None:
        entry = self._entries.get(id)
        return entry.conversation if entry else None

    def alike(self, root: bytes, history: History, length: int) -> list[Conversation]:
        """Those that end as the history does at that length. Runs of one task on many inputs all do."""
        found = tuple(self._by_head.get((root, length, history.digest(length - 1)), ()))
        opening = history.digest(0) if len(found) > 1 else None
        return [conversation for first, conversation in found if opening in (None, first)]

    def overlap(self, root: bytes, digests: set[bytes]) -> int:
        """The most of these messages that one conversation holds, among those that have some of them near their end."""
        with self._lock:
            views = [view for each, _, _ in self._entries.values() if each.root == root for view in each.views]
        alike = [view for view in views if not digests.isdisjoint(view.digests[-_NEAR_END:])]
        return max((len(digests.intersection(view.digests)) for view in alike[-_MAX_COMPARED:]), default=0)

    def keep(self, conversation: Conversation) -> None:
        id, views = conversation.session.id, conversation.views
        heads = {
            ((conversation.root, length, view.digests[length - 1]), view.digests[0])
            for view in views
            for length in range(max(len(view) - 1, 1), len(view) + 1)
        }
        with self._lock:
            self.forget(id)
            entry = self._entries[id] = _Entry(conversation, heads, sum(view.size for view in views))
            self._size += entry.size
            for head, first in heads:
                self._by_head.setdefault(head, []).append((first, conversation))
            while len(self._entries) > MAX_LIVE or (self._size > MAX_LIVE_BYTES and len(self._entries) > 1):
                self.forget(next(iter(self._entries)))

    def forget(self, id: str, only: Conversation | None = None) -> None:
        with self._lock:
            if id not in self._entries or only not in (None, self.get(id)):
                return
            entry = self._entries.pop(id)
            self._size -= entry.size
            for head, first in entry.heads:
                self._by_head[head].remove((first, entry.conversation))
                if not self._by_head[head]:
                    del self._by_head[head]
