"""Getting a summary worth keeping: all of the range is read, in chunks if need be, and a bad answer is refused."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from foldlog import jobs
from foldlog.content import Reading
from foldlog.dialects.refusals import read_refusal
from foldlog.errors import SummaryError
from foldlog.frames import Count, clip
from foldlog.jsonio import Json
from foldlog.summarizers import prompts
from foldlog.summarizers.base import Summarizer, Summary, SummaryRequest
from foldlog.summarizers.prompts import Entry

CONCURRENT_CHUNKS = 4
RETRIES = 1
MAX_OVERFLOWS = 7  # each at least halves the chunks
USABLE = 0.93  # of the window, for the estimate's error
_ENTRY_TOKENS = 16
_MIN_CHUNK_TOKENS = 150
_THINKING = re.compile(r"\A\s*<(think|thinking|reasoning)>.*?(?:</\1>|\Z)", re.DOTALL)
_BAD_FINISH = {"length": "was cut off", "tool_call": "was a tool call", "refused": "was refused by the model"}


class Prefix(NamedTuple):
    """The conversation's own request, up to the cut."""

    request: Json
    tokens: int


class Unread(SummaryError):
    """The server dropped part of the prompt, and read only this many tokens."""

    def __init__(self, tokens: int) -> None:
        super().__init__(f"the summarizer read only {tokens} tokens of its prompt")
        self.tokens = tokens


class TimedOut(SummaryError):
    pass


def ask(summarizer: Summarizer, request: SummaryRequest, count: Count, timeout: float) -> Summary:
    """One call. Raises `SummaryError` unless its answer may stand for what it was given."""
    try:
        summary = jobs.call(summarizer.summarize, request, timeout)
    except SummaryError:
        raise
    except TimeoutError as error:
        raise TimedOut("the summarizer timed out") from error
    except Exception as error:  # its message may quote the conversation, so only its type is repeated
        raise SummaryError(f"the summarizer raised {type(error).__name__}") from error
    if isinstance(summary, str):
        summary = Summary(summary)
    if not isinstance(summary, Summary):
        raise SummaryError(f"the summarizer returned {type(summary).__name__}, not text")
    if summary.finish != "stop":
        raise SummaryError(f"the summary {_BAD_FINISH.get(summary.finish, 'did not finish')}")
    text = _THINKING.sub("", summary.text).strip()
    if not text:
        raise SummaryError("the summary was empty")
    if summary.input_tokens and summary.input_tokens < count(request.prompt) // 2 - 200:
        raise Unread(summary.input_tokens)
    return replace(summary, text=text)


class Writer(Struct):
    """Writes one summary. `window` is the summarizer's, in the units of `count`; overflow errors lower it."""

    summarizer: Summarizer
    count: Count
    window: int
    max_tokens: int
    timeout: float
    model: str | None
    size: int | None = None  # of what is to be summarized, where that is known already

    def write(self, messages: Sequence[Reading], earlier: str, instruction: str, prefix: Prefix | None) -> Summary:
        transcript = prompts.entries(messages, earlier)
        failures = overflows = 0
        while True:
            try:
                return self._attempt(transcript, tuple(messages), instruction, prefix)
            except TimedOut:
                raise
            except SummaryError as error:
                if prefix is not None:
                    prefix = None
                elif (window := self._window_shown_by(error, transcript)) and overflows < MAX_OVERFLOWS:
                    self.window, overflows = window, overflows + 1
                elif failures < RETRIES:
                    failures, instruction = failures + 1, f"{instruction}\n\n{prompts.RETRY}"
                else:
                    raise

    def _window_shown_by(self, error: SummaryError, transcript: list[Entry]) -> int | None:
        refusal = read_refusal(error)
        if isinstance(error, Unread):
            shown = error.tokens
        elif refusal and refusal.kind == "overflow":
            shown = refusal.window or self.window
        else:
            return None
        sent = min(self.window, sum(self.count(text) + _ENTRY_TOKENS for _, text in transcript) + self._cap)
        return shown if shown < sent else sent // 2

    @property
    def _cap(self) -> int:
        """The least room that a reply is given."""
        return max(1, min(self.max_tokens, self.window // 6))

    def _attempt(
        self, transcript: list[Entry], messages: tuple[Reading, ...], instruction: str, prefix: Prefix | None
    ) -> Summary:
        room = int(USABLE * self.window) - self._cap - self.count(prompts.flat_prompt([], instruction + prompts.PART))
        if room < _MIN_CHUNK_TOKENS:
            raise SummaryError(f"the summarizer's window of {self.window} tokens has no room for a transcript")
        spent: list[Summary] = []
        size = prefix.tokens if prefix else self.size and self.size + _ENTRY_TOKENS * len(transcript)
        if prefix or (size and size <= room):
            return self._summarize(transcript, instruction, size, messages, prefix)
        while len(chunks := self._chunks(transcript, room)) > 1:
            parts = self._summarize_all(chunks, instruction)
            spent += parts
            # Three parts or more to a chunk, so that each round is smaller than the last.
            transcript = [("summary of a part", clip(p.text, room // 3 - _ENTRY_TOKENS, self.count)) for p in parts]
        summary = self._summarize(transcript, instruction, None, messages)
        spent.append(summary)
        return replace(
            summary,
            input_tokens=sum(part.input_tokens or 0 for part in spent) or None,
            output_tokens=sum(part.output_tokens or 0 for part in spent) or None,
            cached_tokens=sum(part.cached_tokens or 0 for part in spent) or None,
        )

    def _summarize(
        self,
        transcript: list[Entry],
        instruction: str,
        size: int | None = None,
        messages: tuple[Reading, ...] = (),
        prefix: Prefix | None = None,
    ) -> Summary:
        prompt = prompts.flat_prompt(transcript, instruction)
        size = size + self.count(instruction) if size else self.count(prompt)
        cap = max(1, min(self.max_tokens, int(USABLE * self.window) - size))
        request = SummaryRequest(prompt, cap, self.model, messages, prefix.request if prefix else None, instruction)
        summary = ask(self.summarizer, request, self.count, self.timeout)
        if len(summary.text) >= len(prompt):
            raise SummaryError("the summary was no smaller than what it summarized")
        return summary

    def _summarize_all(self, chunks: list[list[Entry]], instruction: str) -> list[Summary]:
        waiting = iter(list(enumerate(chunks)))
        parts: dict[int, Summary] = {}

        def work() -> None:
            try:
                for index, chunk in waiting:
                    part = prompts.PART.format(part=index + 1, parts=len(chunks))
                    parts[index] = self._summarize(chunk, f"{instruction}\n\n{part}")
            finally:
                list(waiting)  # after a failure, nobody starts another

        workers = [jobs.Job(work) for _ in chunks[:CONCURRENT_CHUNKS]]
        try:
            for worker in workers:
                jobs.wait(worker.future, self.timeout * len(chunks))
                worker.future.result()
        finally:
            for worker in workers:
                worker.cancel()
        return [parts[index] for index in range(len(chunks))]

    def _chunks(self, transcript: list[Entry], room: int) -> list[list[Entry]]:
        chunks: list[list[Entry]] = [[]]
        used = 0
        for source, text in transcript:
            for piece, size in self._pieces(text, room - _ENTRY_TOKENS):
                if used + size + _ENTRY_TOKENS > room:
                    chunks.append([])
                    used = 0
                chunks[-1].append((source, piece))
                used += size + _ENTRY_TOKENS
        return chunks

    def _pieces(self, text: str, room: int) -> list[tuple[str, int]]:
        size = self.count(text)
        if size <= room or len(text) < 2:
            return [(text, size)]
        width = max(1, min(len(text) - 1, len(text) * room * 9 // (size * 10)))
        # Break at a space or line end where one is near, so that a name is read whole.
        parts = re.findall(rf".{{1,{width}}}\Z|.{{{width * 3 // 4},{width - 1}}}\s|.{{{width}}}", text, re.DOTALL)
        return [piece for part in parts for piece in self._pieces(part, room)]
