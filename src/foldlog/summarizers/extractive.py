"""A summary with no model: the first and last requests, and the assistant's latest statements."""

from foldlog.content import Reading
from foldlog.frames import clip
from foldlog.meter import estimate_text
from foldlog.summarizers.base import Summarizer, Summary, SummaryRequest

_STATEMENTS = 5


class ExtractiveSummarizer(Summarizer):
    def summarize(self, request: SummaryRequest) -> Summary:
        asked = _said_by(request.messages, "user", "tool")
        lines = [
            *(f"Opening: {words}" for words in asked[:1]),
            *(f"Latest request: {words}" for words in asked[1:][-1:]),
            *(f"Assistant: {words}" for words in _said_by(request.messages, "assistant")[-_STATEMENTS:]),
        ]
        share = min(request.max_tokens // 4, len(request.prompt) // 16) // max(len(lines), 1)
        return Summary("\n".join(clip(line, share, estimate_text) for line in lines) or "Only tool calls were made.")


def _said_by(messages: tuple[Reading, ...], *roles: str) -> list[str]:
    return [words for message in messages if message.role in roles and (words := message.words.strip())]
