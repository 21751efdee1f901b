"""Matching a history to its conversation: among the live ones by `==`, else in the store by its chain of hashes."""

import os
import threading
from collections import OrderedDict
from itertools import accumulate
from typing import NamedTuple

from foldlog import jobs
from foldlog.compactor.conversation import Conversation, View
from foldlog.compactor.history import History
from foldlog.dialects.identity import chain_link, digest
from foldlog.errors import ConflictError
from foldlog.session import Event, Session
from foldlog.stores import Store
from foldlog.stores.journal import StoredJournal
from foldlog.stores.records import load_events
from foldlog.stores.store import Place

MAX_LIVE = 256
MAX_LIVE_BYTES = 256 << 20
_NEAR_EVENTS = 200

Head = tuple[bytes, int, bytes]  # the chain's root, a view's length and its last digest


class _Live(NamedTuple):
    conversation: Conversation
    heads: set[Head]
    size: int


class Finder:
    """`find` returns a conversation with its lock held; `release` gives it back."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._live: OrderedDict[str, _Live] = OrderedDict()  # by session id, the longest idle first
        self._by_head: dict[Head, list[Conversation]] = {}
        self._size = 0

    def find(self, history: History, root: bytes, sent: object, *, unique: bool) -> tuple[Conversation, View]:
        """A new session's id follows from its messages, so that two workers make one, unless `unique` is asked for."""
        for length in range(len(history.messages), 0, -1):
            for conversation in tuple(self._by_head.get((root, length, history.digest(length - 1)), ())):
                # Matched before it is locked, so that nobody waits on a conversation that only ends alike.
                if match := conversation.view_of(history, sent):
                    view, matched = match
                    if self._enter(conversation):
                        if view in conversation.views and len(view) == matched:
                            return conversation, view
                        self.release(conversation)
                        if conversation.view_of(history, None):  # it went on meanwhile, the same way
                            return self.find(history, root, None, unique=unique)
        return self._open(history, root, unique)

    def release(self, conversation: Conversation, *, keep: bool = True) -> None:
        journal, id = conversation.session.journal, conversation.session.id
        heads = {(conversation.root, len(view), view.digests[-1]) for view in conversation.views if len(view)}
        with self._lock:
            if keep and heads and isinstance(journal, StoredJournal) and journal.key is not None:
                self._forget(id)
                live = self._live[id] = _Live(conversation, heads, sum(view.size for view in conversation.views))
                self._size += live.size
                for head in heads:
                    self._by_head.setdefault(head, []).append(conversation)
                while len(self._live) > MAX_LIVE or (self._size > MAX_LIVE_BYTES and len(self._live) > 1):
                    self._forget(next(iter(self._live)))
            elif id in self._live and self._live[id].conversation is conversation:
                self._forget(id)
        conversation.lock.release()

    def _forget(self, id: str) -> None:
        if live := self._live.pop(id, None):
            self._size -= live.size
            for head in live.heads:
                self._by_head[head].remove(live.conversation)
                if not self._by_head[head]:
                    del self._by_head[head]

    def _enter(self, conversation: Conversation) -> bool:
        """Lock it and bring it up to date. False if its session is gone."""
        while not conversation.lock.acquire(timeout=0.05):
            jobs.wait(None, 0)  # a cancelled caller stops here
        try:
            if self._store.database.is_shared:
                conversation.catch_up()
        except BaseException as error:
            self.release(conversation, keep=False)
            if isinstance(error, ConflictError):
                return False
            raise
        return True

    def _open(self, history: History, root: bytes, unique: bool) -> tuple[Conversation, View]:
        digests = [history.digest(index) for index in range(len(history.messages))]
        place, known, view = self._locate(digests, root)
        view.extend(history, range(known))
        store, origin = self._store, root
        if place:
            fork_at = store.next_original(place)
            if fork_at is None:
                return self._resume(place, root, view), view
            if known < len(digests) and self._goes_on_with(place, fork_at, digests[known]):
                raise ConflictError(f"session {place.journal.id} went on while it was being opened")
            origin = f"{place.journal.id} {fork_at}".encode()
        id = (os.urandom(8) if unique else digest(origin + b"".join(digests[known : known + 1]))[:8]).hex()
        journal = store.fork(place.journal, fork_at or 0, id) if place else StoredJournal(store, id, None)
        conversation = Conversation(Session(id, journal=journal, root=root), root)
        conversation.views.append(view)
        if place and fork_at and known < len(digests):
            conversation.left_behind = _rest_of_turn(place.journal, fork_at)
        conversation.lock.acquire()
        return conversation, view

    def _locate(self, digests: list[bytes], root: bytes) -> tuple[Place | None, int, View]:
        """The last original that the store knows, and how many messages lead up to it.

        The chain of a returned list leads to an original with another chain, and the search goes on from that one.
        """
        place, known, view, chain = None, 0, View(), root
        while found := self._store.locate(chains := list(accumulate(digests[known:], chain_link, initial=chain))[1:]):
            index, place = found
            original = place.original().data
            known, chain = known + index + 1, bytes.fromhex(original["chain"])
            if chain == chains[index]:
                break
            view = View(original["number"] - known, original["number"])
        return place, known, view

    @staticmethod
    def _goes_on_with(place: Place, seq: int, message_digest: bytes) -> bool:
        events = place.journal.pick([place.seq, seq])
        before, after = (bytes.fromhex(events[at].data["chain"]) for at in (place.seq, seq))
        return chain_link(before, message_digest) == after

    def _resume(self, place: Place, root: bytes, view: View) -> Conversation:
        live = self._live.get(place.journal.id)
        if live and self._enter(live.conversation):
            conversation = live.conversation
        else:
            conversation = Conversation(Session(place.journal.id, journal=place.journal, root=root), root)
            conversation.lock.acquire()
        if conversation.session.state.last_original != place.seq:
            self.release(conversation, keep=False)
            raise ConflictError(f"session {place.journal.id} went on while it was being opened")
        conversation.views = [view, *(other for other in conversation.views if other.generation is not None)]
        return conversation


def _rest_of_turn(journal: StoredJournal, seq: int) -> list[Event]:
    """Only if it ends soon: a rewrite far beyond the fork has folded messages that the fork does not have."""
    events = load_events(journal.bodies("e.seq >= ?", (seq,), seq + _NEAR_EVENTS))
    return events[: next((index for index, event in enumerate(events) if event.type == "turn/end"), 0)]
