"""Any function from a prompt to its text, sync or async."""

from collections.abc import Awaitable, Callable

from foldlog.errors import SettingError
from foldlog.summarizers.base import Summarizer, SummarizerLike, Summary, SummaryRequest


class FunctionSummarizer(Summarizer):
    def __init__(self, function: Callable[[str], str | Awaitable[str]]) -> None:
        self._function = function

    def summarize(self, request: SummaryRequest) -> Summary | str | Awaitable[Summary | str]:
        return self._function(request.prompt)


def as_summarizer(summarizer: SummarizerLike) -> Summarizer:
    if isinstance(summarizer, Summarizer):
        return summarizer
    if not callable(summarizer):
        raise SettingError(f"summarizer must be a Summarizer or a function, not {type(summarizer).__name__}")
    return FunctionSummarizer(summarizer)
