"""Context compaction for LLM agents, over an append-only log that keeps every original."""

from foldlog.compaction import (
    BasicCompaction,
    CompactContext,
    CompactionReport,
    CompactionResult,
    CompactService,
    LayeredCompaction,
)
from foldlog.compactor import Compactor, tool_definitions
from foldlog.errors import (
    CompactionError,
    ConflictError,
    FoldlogError,
    InputError,
    ProviderError,
    RecallError,
    SessionBusyError,
    SessionError,
    SettingError,
    StoreError,
    SummaryError,
    UnknownWindowError,
    WindowError,
    WindowTooSmallError,
)
from foldlog.integrations.sdk import wrap
from foldlog.recall import Recall
from foldlog.session import Event, Session
from foldlog.stores import Store, open_store
from foldlog.summarizers import ExtractiveSummarizer, Summarizer, Summary, SummaryRequest
from foldlog.summarizers.http import AnthropicSummarizer, ChatSummarizer, ResponsesSummarizer

__all__ = [
    "AnthropicSummarizer",
    "BasicCompaction",
    "ChatSummarizer",
    "CompactContext",
    "CompactService",
    "CompactionError",
    "CompactionReport",
    "CompactionResult",
    "Compactor",
    "ConflictError",
    "Event",
    "ExtractiveSummarizer",
    "FoldlogError",
    "InputError",
    "LayeredCompaction",
    "ProviderError",
    "Recall",
    "RecallError",
    "ResponsesSummarizer",
    "Session",
    "SessionBusyError",
    "SessionError",
    "SettingError",
    "Store",
    "StoreError",
    "Summarizer",
    "Summary",
    "SummaryError",
    "SummaryRequest",
    "UnknownWindowError",
    "WindowError",
    "WindowTooSmallError",
    "open_store",
    "tool_definitions",
    "wrap",
]
