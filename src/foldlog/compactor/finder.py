"""Matching a history to its conversation: among the live ones by `==`, else in the store by its chain of hashes."""

import os
from contextlib import ExitStack
from itertools import accumulate

from foldlog import jobs
from foldlog.compactor.conversation import Conversation
from foldlog.compactor.history import History
from foldlog.compactor.left_behind import LeftBehind
from foldlog.compactor.live import Live
from foldlog.compactor.view import View
from foldlog.dialects.identity import chain_link, digest
from foldlog.errors import ConflictError
from foldlog.session import Session
from foldlog.stores import Store
from foldlog.stores.journal import StoredJournal
from foldlog.stores.store import Place

_BY_CHANCE = 3  # messages that unrelated conversations may have in common


class Finder:
    """`find` returns a conversation with its lock held; `release` gives it back."""

    def __init__(self, store: Store) -> None:
        self._store, self._live = store, Live()

    def find(self, history: History, root: bytes, sent: object, *, unique: bool) -> tuple[Conversation, View]:
        """A new session's id follows from its messages, so that two workers make one, unless `unique` is asked for."""
        for length in range(len(history.messages), 0, -1):
            alike = self._live.alike(root, history, length)
            for conversation in alike:
                # Matched before it is locked, so that nobody waits on a conversation that only ends alike.
                view = conversation.view_of(history, sent, length)
                if view and self._enter(conversation):
                    if view in conversation.views and len(view) == length:
                        return conversation, view
                    self.release(conversation)
                    went_on_alike = any(each.opens(history) for each in conversation.views)
                    if went_on_alike:
                        return self.find(history, root, None, unique=unique)
            for conversation in () if unique else alike:
                if view := self._go_back(conversation, history):
                    return conversation, view
        return self._open(history, root, unique)

    def release(self, conversation: Conversation, *, keep: bool = True) -> None:
        if keep and conversation.key is not None:
            self._live.keep(conversation)
        else:
            self._live.forget(conversation.session.id, conversation)
        conversation.lock.release()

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

    def _go_back(self, conversation: Conversation, history: History) -> View | None:
        """Turn a live conversation into the fork that `_open` would make, for a history that changed near its end.

        Some clients need that at every step. The fork keeps the parent's sizes, ledger and summary under way.
        """
        if not conversation.lock.acquire(blocking=False):
            return None
        with ExitStack() as unless_forked:
            unless_forked.callback(conversation.lock.release)
            departure = conversation.departure(history)
            if departure is None:
                return None
            (view, mark), conversation.marks = departure, {}
            chain = bytes.fromhex(mark.state.chain)
            index, place = self._store.locate([chain, chain_link(chain, history.digest(len(view)))]) or (0, None)
            if index or not place or place.journal.key != conversation.key:  # the store knows better
                return None
            id, journal, conversation.left_behind = self._fork(place, mark.state.length, history, len(view))
            self._live.forget(conversation.session.id, conversation)
            conversation.session.become_fork(mark, id, journal)
            conversation.views, conversation.sent = [view], None
            unless_forked.pop_all()
            return view

    def _open(self, history: History, root: bytes, unique: bool) -> tuple[Conversation, View]:
        digests = [history.digest(index) for index in range(len(history.messages))]
        place, known, view = self._locate(digests, root)
        view.extend(history, range(known))
        if place:
            fork_at = self._store.next_original(place)
            if fork_at is None:
                return self._resume(place, root, view), view
            if known < len(digests) and self._goes_on_with(place, fork_at, digests[known]):
                raise ConflictError(f"session {place.journal.id} went on while it was being opened")
            id, journal, left_behind = self._fork(place, fork_at, history, known, unique=unique)
        else:
            id = _new_id(root + digests[0], unique=unique)
            journal, left_behind = StoredJournal(self._store, id, None), None
        conversation = Conversation(Session(id, journal=journal, root=root), root)
        conversation.views, conversation.left_behind = [view], left_behind
        unsettled, new = left_behind.unsettled if left_behind else 0, set(digests[known:])
        # Messages that were seen before, behind another opening, and more than the branch left behind accounts for.
        if len(new) > unsettled + _BY_CHANCE and self._live.overlap(root, new) > unsettled + _BY_CHANCE:
            conversation.slid_at = len(digests) + view.offset
        if place and unsettled:  # outgrown, and such branches would crowd out the others
            self._live.forget(place.journal.id)
        conversation.lock.acquire()
        return conversation, view

    def _fork(
        self, place: Place, seq: int, history: History, known: int, *, unique: bool = False
    ) -> tuple[str, StoredJournal, LeftBehind | None]:
        new = len(history.messages) - known
        id = _new_id(f"{place.journal.id} {seq}".encode() + (history.digest(known) if new else b""), unique=unique)
        return id, self._store.fork(place.journal, seq, id), LeftBehind(place.journal, seq, new) if new else None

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
        if live and self._enter(live):
            conversation = live
        else:
            conversation = Conversation(Session(place.journal.id, journal=place.journal, root=root), root)
            conversation.lock.acquire()
        if (conversation.session.id, conversation.session.state.last_original) != (place.journal.id, place.seq):
            self.release(conversation, keep=False)
            raise ConflictError(f"session {place.journal.id} went on while it was being opened")
        conversation.views = [view, *(other for other in conversation.views if other.generation is not None)]
        return conversation


def _new_id(origin: bytes, *, unique: bool) -> str:
    return (os.urandom(8) if unique else digest(origin)[:8]).hex()
