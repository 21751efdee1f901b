"""A live conversation: its session, the lists by which a caller may name it, and the request that it renders to."""

import threading
from collections.abc import Iterable
from typing import Any

from foldlog.compactor.history import History
from foldlog.compactor.left_behind import LeftBehind
from foldlog.compactor.view import View
from foldlog.dialects.identity import canonical, chain_link, digest
from foldlog.dialects.markers import marked, marker_of
from foldlog.jsonio import plain
from foldlog.session import Session
from foldlog.session.layout import Slot
from foldlog.session.state import Mark
from foldlog.stores.journal import StoredJournal

MAX_MARKS = 64


class Conversation:
    def __init__(self, session: Session, root: bytes) -> None:
        self.session, self.root = session, root
        self.views: list[View] = []
        self.lock = threading.Lock()
        self.left_behind: LeftBehind | None = None  # in a new fork
        self.slid_at: int | None = None  # its first length, if it repeats another without that one's older messages
        self.marks: dict[int, Mark] = {}  # the session before each of its last messages, by how many it had
        self.sent: object = None  # the very request that was last returned
        self._layout: tuple[object, list[Slot], int] | None = None

    @property
    def key(self) -> int | None:
        """Its session's, in the store. None until it has logged something."""
        journal = self.session.journal
        return journal.key if isinstance(journal, StoredJournal) else None

    def catch_up(self) -> None:
        added = History([event.data["message"] for event in self.session.catch_up() if event.is_original])
        for view in self.views:
            view.extend(added, range(len(added.messages)))

    def view_of(self, history: History, sent: object, length: int) -> View | None:
        """The view of that length which the history begins with. Needs no lock.

        If `sent` is the request that was last returned, its messages need no second look.
        """
        is_sent = sent is not None and sent is self.sent and length == len(history.messages)
        for view in self.views:
            if len(view) == length and ((is_sent and self.is_current(view)) or view.opens(history)):
                return view
        return None

    def departure(self, history: History) -> tuple[View, Mark] | None:
        """The view and the session as they were where the history leaves them, if that was not long ago."""
        for view in self.views if self.marks else ():
            shared = view.shared(history)
            mark = self.marks.get(shared + view.offset)
            if mark is None or mark.family is not self.session.surface.family:  # a rollback begins a new one
                continue
            if view.rendered <= mark.state.messages and 0 < shared < len(view) <= len(history.messages):
                return view.first(shared), mark
        return None

    def is_current(self, view: View) -> bool:
        """Whether a caller who holds this list holds the latest request, or all that it is made from."""
        return not view.rendered or view.generation == self.session.surface.generation

    def advance(self, used: View, history: History, returned: View | None, marks: list[Mark]) -> None:
        """After a fit. The originals are kept in memory only for a caller who passes them."""
        added = range(len(used), len(history.messages))
        others = [view for view in self.views if view is not used and view.rendered and self.is_current(view)]
        self.views = [view.extend(history, added) for view in [used, *(others if returned is None else [])]]
        if returned is not None:
            self.views.append(returned)
        self.marks.update((mark.state.messages, mark) for mark in marks)
        # A mark holds on to messages that were folded since, so it goes once no view can lead back to it.
        oldest = max(self.session.state.messages - MAX_MARKS, min(view.rendered for view in self.views))
        while self.marks and (first := next(iter(self.marks))) < oldest:
            del self.marks[first]

    def render(self, view: View, history: History, *, needs_thinking: bool) -> list[Any]:
        generation, messages = self.session.surface.generation, history.messages
        if view.generation == generation or (generation < 0 and not view.rendered):
            return messages
        slots, through = self._slots(needs_thinking)
        if through < view.rendered:  # the layout was made before messages that this view holds only as rendered
            slots, through = self.session.slots(needs_thinking=needs_thinking), self.session.state.messages
        return [self._message(slot, view, history) for slot in slots] + messages[through - view.offset :]

    def returned_view(self, rendered: list[Any], *, needs_thinking: bool, link: bool) -> View | None:
        """The view for a caller who passes back what it was given. With `link`, the store will know that list too."""
        session, generation = self.session, self.session.surface.generation
        if generation < 0 or any(view.generation == generation for view in self.views):
            return None
        total = session.state.messages
        view = View(total - len(rendered), total, generation).extend(History(rendered), range(len(rendered)))
        if link:
            self.link(view.digests, needs_thinking=needs_thinking)
            # A fork now has the latest word.
            session.link(bytes.fromhex(session.state.chain), session.state.last_original)
        return view

    def link(self, digests: Iterable[bytes], *, needs_thinking: bool) -> None:
        """Let the store know the list that the surface now renders to, which has these digests."""
        chain, seq, differs = self.root, -1, False
        for slot, message_digest in zip(self.session.slots(needs_thinking=needs_thinking), digests, strict=True):
            chain, seq = chain_link(chain, message_digest), max(seq, slot.node.last.seq)
            differs = differs or slot.stripped or (slot.node.event.replace is not None and not slot.carried)
            if differs:
                self.session.link(chain, seq)

    def _slots(self, needs_thinking: bool) -> tuple[list[Slot], int]:
        """The surface as of the latest rewrite, and how many originals that covers. Later ones follow as they came."""
        surface = self.session.surface  # a rollback makes a new one, whose seqs are used again
        key = surface, surface.generation, needs_thinking
        if self._layout is None or self._layout[0] != key:
            self._layout = key, self.session.slots(needs_thinking=needs_thinking), self.session.state.messages
        return self._layout[1:]

    def _message(self, slot: Slot, view: View, history: History) -> Any:
        """The request's own message where it has it. Otherwise the log's, with the request's cache marker."""
        node, number = slot.node, slot.node.number
        index = number - 1 - view.offset
        if slot.carried:
            return slot.from_log()
        is_original = node.event.replace is None
        if index >= 0 and is_original and (number > view.rendered or view.digests[index] == _digest_of(slot)):
            message = history.messages[index]
            return node.dialect.without_bound_reasoning(plain(message)) if slot.stripped else message
        marker = marker_of(history.messages[index]) if index >= 0 else {}
        if node.is_checkpoint:
            marker = marker or marker_of(history.messages[0])
        return marked(slot.from_log(), marker, node.dialect.text_part)


def _digest_of(slot: Slot) -> bytes:
    return digest(canonical(slot.node.message))
