"""Any function from a prompt to its text, sync or async."""

from collections.abc import Awaitable, Callable
from typing import Any

from foldlog.errors import SettingError, SummaryError
from foldlog.summarizers.base import Summarizer, SummarizerLike, Summary, SummaryRequest


class FunctionSummarizer(Summarizer):
    def __init__(self, function: Callable[[str], Any]) -> None:
        self._function = function

    def summarize(self, request: SummaryRequest) -> Summary | Awaitable[Summary]:
        result = self._function(request.prompt)
        return _awaited(result) if isinstance(result, Awaitable) else _as_summary(result)


async def _awaited(result: Awaitable[Any]) -> Summary:
    return _as_summary(await result)


def _as_summary(result: Any) -> Summary:
    if not isinstance(result, str | Summary):
        raise SummaryError(f"the summarizer returned {type(result).__name__}, not text")
    return Summary(result) if isinstance(result, str) else result


def as_summarizer(summarizer: SummarizerLike) -> Summarizer:
    if isinstance(summarizer, Summarizer):
        return summarizer
    if not callable(summarizer):
        raise SettingError(f"summarizer must be a Summarizer or a function, not {type(summarizer).__name__}")
    return FunctionSummarizer(summarizer)
