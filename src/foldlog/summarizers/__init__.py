"""Whatever turns history into prose.

`base` is the interface. `http` speaks the three APIs, `function` adapts any function, and `extractive` needs no model.
`prompts` holds what a model is asked, and `writer` gets a summary worth keeping out of any of them, or fails.
"""

from foldlog.summarizers.base import Summarizer, SummarizerLike, Summary, SummaryRequest
from foldlog.summarizers.extractive import ExtractiveSummarizer
from foldlog.summarizers.function import as_summarizer

__all__ = ["ExtractiveSummarizer", "Summarizer", "SummarizerLike", "Summary", "SummaryRequest", "as_summarizer"]
