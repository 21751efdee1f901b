"""Matching a history to its conversation: among the live ones by `==`, else in the store by its chain of hashes."""

import os
import threading
from collections import OrderedDict
from contextlib import ExitStack
from itertools import accumulate
from typing import NamedTuple

from foldlog import jobs
from foldlog.compactor.conversation import Conversation, View
from foldlog.compactor.history import History
from foldlog.compactor.left_behind import left_behind
from foldlog.dialects.identity import chain_link, digest
from foldlog.errors import ConflictError
from foldlog.session import Event, Session
from foldlog.stores import Store
from foldlog.stores.journal import StoredJournal
from foldlog.stores.store import Place

MAX_LIVE = 256
MAX_LIVE_BYTES = 256 << 20

Head = tuple[bytes, int, bytes]  # the chain's root, a view's length and its last digest; also without its last message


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
                if view := conversation.view_of(history, sent, length):
                    if self._enter(conversation):
                        if view in conversation.views and len(view) == length:
                            return conversation, view
                        self.release(conversation)
                        if any(
                            each.opens(history) for each in conversation.views
                        ):  # it went on meanwhile, the same way
                            return self.find(history, root, None, unique=unique)
                elif not unique and (earlier := self._go_back(conversation, history, length)):
                    return conversation, earlier
        return self._open(history, root, unique)

    def release(self, conversation: Conversation, *, keep: bool = True) -> None:
        id = conversation.session.id
        heads = {
            (conversation.root, length, view.digests[length - 1])
            for view in conversation.views
            for length in range(max(len(view) - 1, 1), len(view) + 1)
        }
        with self._lock:
            if keep and heads and conversation.key is not None:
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

    def _go_back(self, conversation: Conversation, history: History, length: int) -> View | None:
        """Fork a live conversation in memory, for a history that has another message in the place of its last.

        The fork is the one that `_open` would make. A client that ends each request with a passing note needs it
        at every step.
        """
        if length == len(history.messages) or not conversation.lock.acquire(blocking=False):
            return None
        with ExitStack() as unless_forked:
            unless_forked.callback(conversation.lock.release)
            earlier = conversation.before_last(history, length)
            if earlier is None:
                return None
            view, mark = earlier
            chain, following = bytes.fromhex(mark.state.chain), history.digest(length)
            index, place = self._store.locate([chain, chain_link(chain, following)]) or (0, None)
            if index or not place or place.journal.key != conversation.key:  # the store knows better
                return None
            id, journal, conversation.left_behind = self._fork(place, mark.state.length, [following], unique=False)
            with self._lock:
                self._forget(conversation.session.id)
            conversation.session.become_fork(mark, id, journal)
            conversation.views, conversation.mark, conversation.sent = [view], None, None
            unless_forked.pop_all()
            return view

    def _open(self, history: History, root: bytes, unique: bool) -> tuple[Conversation, View]:
        digests = [history.digest(index) for index in range(len(history.messages))]
        place, known, view = self._locate(digests, root)
        view.extend(history, range(known))
        following = digests[known : known + 1]
        turns: list[list[Event]] = []
        if place:
            fork_at = self._store.next_original(place)
            if fork_at is None:
                return self._resume(place, root, view), view
            if following and self._goes_on_with(place, fork_at, following[0]):
                raise ConflictError(f"session {place.journal.id} went on while it was being opened")
            id, journal, turns = self._fork(place, fork_at, following, unique=unique)
        else:
            id = _new_id(root, following, unique=unique)
            journal = StoredJournal(self._store, id, None)
        conversation = Conversation(Session(id, journal=journal, root=root), root)
        conversation.views, conversation.left_behind = [view], turns
        conversation.lock.acquire()
        return conversation, view

    def _fork(
        self, place: Place, seq: int, following: list[bytes], *, unique: bool
    ) -> tuple[str, StoredJournal, list[list[Event]]]:
        id = _new_id(f"{place.journal.id} {seq}".encode(), following, unique=unique)
        return id, self._store.fork(place.journal, seq, id), left_behind(place.journal, seq) if following else []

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
        if (conversation.session.id, conversation.session.state.last_original) != (place.journal.id, place.seq):
            self.release(conversation, keep=False)
            raise ConflictError(f"session {place.journal.id} went on while it was being opened")
        conversation.views = [view, *(other for other in conversation.views if other.generation is not None)]
        return conversation


def _new_id(origin: bytes, following: list[bytes], *, unique: bool) -> str:
    return (os.urandom(8) if unique else digest(origin + b"".join(following))[:8]).hex()
