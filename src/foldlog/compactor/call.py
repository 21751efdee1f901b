"""One `fit`, `observe` or `recover`, on a conversation whose lock is held. What it logs is one closed turn."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from foldlog.compaction import CompactContext
from foldlog.compaction.layered.budgets import MIN_LIMIT
from foldlog.compaction.layered.situation import pins_in
from foldlog.compactor.conversation import MAX_MARKS, Conversation
from foldlog.compactor.feedback import Feedback
from foldlog.compactor.history import History
from foldlog.compactor.view import View
from foldlog.dialects import dialect_named
from foldlog.dialects.envelope import Envelope
from foldlog.dialects.identity import canonical, digest
from foldlog.dialects.refusals import Refusal
from foldlog.errors import InputError, WindowTooSmallError
from foldlog.jsonio import Json, plain
from foldlog.session.events import STRIP_REASONING
from foldlog.session.state import Mark
from foldlog.summarizers import SummarizerLike, as_summarizer

if TYPE_CHECKING:
    from foldlog.compactor.compactor import Compactor


class CallOptions(TypedDict, total=False):
    scope: str | None  # two scopes share nothing
    pins: Sequence[str] | None  # kept word for word in the checkpoint, for as long as they are passed
    dialect: str | None
    summarizer: SummarizerLike | None  # for this call, in place of the Compactor's


class Call:
    def __init__(
        self,
        compactor: "Compactor",
        conversation: Conversation,
        view: View,
        envelope: Envelope,
        history: History,
        options: CallOptions,
    ) -> None:
        self._compactor, self._conversation, self._session = compactor, conversation, conversation.session
        self._view, self._envelope, self._history, self._options = view, envelope, history, options
        self._left_behind, conversation.left_behind = conversation.left_behind, None
        self._new = range(len(view), len(history.messages))
        self._dialect = dialect_named(
            options.get("dialect")
            or compactor.dialect
            or envelope.dialect(map(history.json, self._new), self._session.state.dialect)
        )

    def fit(self) -> Any:
        return self._turn(lambda: self._compactor.backend.before_step(self._session, self._context()))

    def observe(self, tokens: int) -> None:
        """Usage for anything but the latest request is stale. The reply may have been appended to it already."""
        is_latest = self._conversation.key is not None and self._holds_latest()
        if is_latest and all(self._role(index) == "assistant" for index in self._new):
            with self._session.atomic_turn():
                self._feedback().usage(tokens)

    def recover(self, refusal: Refusal) -> Any:
        if refusal.kind == "overflow":
            return self._turn(lambda: self._shrink(refusal))
        refused: list[Any] = []

        def drop_thinking() -> None:
            refused.extend(self._render())
            session, nodes = self._session, self._session.surface.nodes
            if refusal.kind == "signature":
                session.append(STRIP_REASONING)
                self._compactor.backend.before_step(session, self._context(is_retry=True))
            elif any(slot.stripped for slot in session.slots(needs_thinking=self._envelope.needs_thinking)):
                # The provider wants back the thinking that it rejected. A checkpoint alone has no turn to open.
                self._compactor.backend.compact_region(
                    session, nodes[0].seq, nodes[-1].seq, self._context(is_retry=True)
                )

        request = self._turn(drop_thinking)
        return None if Envelope(request).history == refused else request

    def _shrink(self, refusal: Refusal) -> None:
        session, context = self._session, self._context(is_retry=True)._replace(overflowed=True)
        tally = self._compactor.meter.tally(session)
        before = tally.tokens
        tally.fixed(context.system, context.tools)
        if before > MIN_LIMIT:  # below that, a smaller request would no longer say what was asked
            self._feedback().overflow(refusal if self._holds_latest() else Refusal("overflow", refusal.window))
            self._compactor.backend.compact_if_needed(session, context)
        if self._compactor.meter.tally(session).tokens >= before:
            raise WindowTooSmallError(
                f"the provider refused the request as too long, and its messages ({before} tokens) can be made no "
                f"smaller; the system prompt takes {tally.system_tokens} and tools {tally.tool_tokens}"
            )

    def _turn(self, check: Callable[[], object]) -> Any:
        """Log the new messages, run the check, and derive the request, once, after it."""
        session, history, conversation = self._session, self._history, self._conversation
        generation = session.surface.generation
        with session.atomic_turn():
            marks = self._log_new()
            check()
            rendered = self._render()
            returned = conversation.returned_view(
                rendered, needs_thinking=self._envelope.needs_thinking, link=session.surface.generation != generation
            )
        conversation.advance(self._view, history, returned, marks)
        conversation.sent = self._envelope.with_history(rendered)
        return conversation.sent

    def _log_new(self) -> list[Mark]:
        """Returns how the session stood before each of the last few."""
        session, history, marks = self._session, self._history, []
        self._take_over()
        for index in self._new:
            if index >= self._new.stop - MAX_MARKS:
                marks.append(session.mark())
            try:
                event = session.add_known(history.json(index), self._dialect, history.digest(index))
            except InputError as error:
                raise history.error(index, error) from None
            if event.type == "assistant/message":
                self._take_over()
        return marks

    def _take_over(self) -> None:
        """A later fork may go on from a repeated rewrite, even if this turn makes another."""
        if self._left_behind and self._left_behind.take_over(self._session, self._envelope.model):
            needs_thinking = self._envelope.needs_thinking
            messages = self._session.messages(needs_thinking=needs_thinking)
            self._conversation.link(map(digest, map(canonical, messages)), needs_thinking=needs_thinking)
            self._session.snapshot_here()

    def _render(self) -> list[Any]:
        return self._conversation.render(self._view, self._history, needs_thinking=self._envelope.needs_thinking)

    def _prefix(self, nodes: int) -> Json | None:
        rendered = self._render()
        request = plain(self._envelope.with_history(rendered[: len(rendered) - len(self._session.surface) + nodes]))
        return request if isinstance(request, dict) else None

    def _context(self, *, is_retry: bool = False) -> CompactContext:
        envelope, pins, summarizer = self._envelope, self._options.get("pins"), self._options.get("summarizer")
        if pins is None and is_retry and self._view.rendered and self._holds_latest():
            # The refused request holds the checkpoint, so the pins in it are this caller's own.
            pins = pins_in(self._session.surface[0])
        return CompactContext.of(envelope)._replace(
            turn=self._session.state.turns,
            pins=pins or (),
            summarizer=self._compactor.summarizer if summarizer is None else as_summarizer(summarizer),
            prefix=self._prefix,
            unsettled=self._left_behind.unsettled if self._left_behind else 0,
            slides=self._session.state.messages == self._conversation.slid_at,
        )

    def _feedback(self) -> Feedback:
        return Feedback(self._session, self._context(), self._compactor.meter, self._compactor.windows)

    def _holds_latest(self) -> bool:
        view = self._view
        if view.rendered and view.generation is None:  # found in the store, which does not say which rewrite it is from
            return self._render()[: len(view)] == self._history.messages[: len(view)]
        return self._conversation.is_current(view)

    def _role(self, index: int) -> str:
        try:
            return self._dialect.read(self._history.json(index)).role
        except InputError as error:
            raise self._history.error(index, error) from None
