"""`Compactor`: give it a request, and get back one that fits."""

import copy
import os
from collections.abc import Callable, Collection, Mapping
from typing import Any, Self, TypeVar, Unpack

from foldlog import jobs
from foldlog.compaction import CompactContext, CompactionReport, CompactService, LayeredCompaction
from foldlog.compaction.tool import ACKNOWLEDGEMENT, COMPACT
from foldlog.compactor.call import Call, CallOptions
from foldlog.compactor.finder import Finder
from foldlog.compactor.history import History
from foldlog.dialects import dialect_named
from foldlog.dialects.envelope import Envelope, is_managed_by_server
from foldlog.dialects.identity import chain_root
from foldlog.dialects.refusals import Refusal, read_refusal
from foldlog.dialects.replies import input_tokens
from foldlog.errors import ConflictError, require_type
from foldlog.jsonio import Json, plain
from foldlog.recall import DEFAULT_HITS, DEFAULT_PAGE, READ, SEARCH, Hit, Page, Recall, is_tool
from foldlog.session import Session
from foldlog.stores import Store, open_store
from foldlog.summarizers import SummarizerLike

RequestT = TypeVar("RequestT")
T = TypeVar("T")

TOOLS = (SEARCH, READ, COMPACT)
_ATTEMPTS = 50  # each lost race means that another worker got on


def tool_definitions(dialect: str = "chat") -> list[Json]:
    """`history_search`, `history_read` and `compact`, ready for a request's `tools`."""
    return [dialect_named(dialect).tool_definition(tool.name, tool.description, plain(tool.schema)) for tool in TOOLS]


class Compactor:
    """Serves many conversations, finding each from its request. Safe across threads and tasks."""

    def __init__(
        self,
        window: int | None = None,
        *,
        budget: int | None = None,
        summarizer: SummarizerLike | None = None,
        store: "str | os.PathLike[str] | Store | None" = None,
        dialect: str | None = None,
        summarizer_window: int | None = None,
        instructions: str | None = None,
        protected_tools: Collection[str] = (),
        deadline: float = 60,
        background: bool = True,
        count_tokens: Callable[[str], int] | None = None,
        on_compaction: Callable[[CompactionReport], object] | None = None,
        backend: CompactService | None = None,
    ) -> None:
        layered = LayeredCompaction(
            window=window,
            budget=budget,
            summarizer=summarizer,
            summarizer_window=summarizer_window,
            instructions=instructions,
            protected_tools=protected_tools,
            deadline=deadline,
            background=background,
            count_tokens=count_tokens,
            on_compaction=on_compaction,
            outlive_caller=True,  # a client that gives up and retries joins the same summary
        )
        self.backend = backend or layered
        require_type("backend", self.backend, CompactService)
        self.backend.on_compaction = on_compaction or self.backend.on_compaction
        sizer = self.backend if isinstance(self.backend, LayeredCompaction) else layered
        self.summarizer, self.meter, self.windows = layered.summarizer, sizer.meter, sizer.windows
        self.dialect = None if dialect is None else dialect_named(dialect).name
        self._owns_store = not isinstance(store, Store)
        self.store = store if isinstance(store, Store) else open_store(store)
        self._finder, self._recall = Finder(self.store), Recall(self.store)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._owns_store:
            self.store.close()

    def fit(self, request: RequestT, **options: Unpack[CallOptions]) -> RequestT:
        """A request of the same shape that fits the window. The argument is never changed."""
        fitted: RequestT | None = self._run(request, options, Call.fit)
        return copy.copy(request) if fitted is None else fitted

    def observe(self, request: Any, usage: object, **options: Unpack[CallOptions]) -> None:
        """Report the provider's count for the latest request: its usage, its whole response, or a number of tokens."""
        if tokens := input_tokens(usage):
            self._run(request, options, lambda call: call.observe(tokens), sent=request)

    def recover(self, request: RequestT, error: object, **options: Unpack[CallOptions]) -> RequestT | None:
        """The request to send in place of one that the provider refused, or None if compaction cannot help.

        After an overflow it is strictly smaller. After a rejected thinking signature it is without that thinking.
        """
        refusal = error if isinstance(error, Refusal) else read_refusal(error)
        return None if refusal is None else self._run(request, options, lambda call: call.recover(refusal))

    async def afit(self, request: RequestT, **options: Unpack[CallOptions]) -> RequestT:
        return await jobs.off_loop(lambda: self.fit(request, **options))

    async def aobserve(self, request: Any, usage: object, **options: Unpack[CallOptions]) -> None:
        await jobs.off_loop(lambda: self.observe(request, usage, **options))

    async def arecover(self, request: RequestT, error: object, **options: Unpack[CallOptions]) -> RequestT | None:
        return await jobs.off_loop(lambda: self.recover(request, error, **options))

    def history_search(self, id: str, query: str, limit: int = DEFAULT_HITS) -> list[Hit]:
        return self._recall.history_search(id, query, limit)

    def history_read(self, id: str, message: int | None = None, offset: int = 0, limit: int = DEFAULT_PAGE) -> Page:
        return self._recall.history_read(id, message, offset, limit)

    def handle_tool(self, name: str, arguments: str | Mapping[str, Any]) -> str:
        """The result for a model's call to any of `tool_definitions()`."""
        return ACKNOWLEDGEMENT if is_tool(name, COMPACT) else self._recall.handle(name, arguments)

    def _run(self, request: Any, options: CallOptions, action: Callable[[Call], T], sent: object = None) -> T | None:
        """None for a request with no history to work on."""
        if unknown := options.keys() - CallOptions.__optional_keys__:
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        scope = options.get("scope") or ""
        require_type("scope", scope, str)
        if is_managed_by_server(request):
            return None
        envelope = Envelope(request)
        if not envelope.history:
            if envelope.leading and action is Call.fit:  # nothing can be folded, but it may still be too large
                self.backend.before_step(Session(), CompactContext.of(envelope))
            return None
        history, root = History(envelope.history, len(envelope.leading)), chain_root(f"scope:{scope}")
        attempt = 0
        while True:
            conversation, keep = None, True
            try:
                conversation, view = self._finder.find(history, root, sent, unique=attempt >= 3)
                return action(Call(self, conversation, view, envelope, history, options))
            except ConflictError:
                keep, attempt = False, attempt + 1
                if attempt == _ATTEMPTS:
                    raise
            finally:
                if conversation:
                    self._finder.release(conversation, keep=keep)
