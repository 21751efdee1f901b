"""What a summarizer is given and gives back."""

from collections.abc import Awaitable, Callable
from typing import Literal

from msgspec import Struct

from foldlog.content import Reading
from foldlog.jsonio import Json


class SummaryRequest(Struct, frozen=True):
    prompt: str  # complete in itself: a flat transcript, then the instruction
    max_tokens: int  # the generation cap, reasoning included
    model: str | None = None  # used by a summarizer that was given no model of its own
    messages: tuple[Reading, ...] = ()  # what the transcript was made from
    # For a summarizer with `extends_prefix`, in place of `prompt`: the conversation's own request,
    # ending at the cut, and the instruction to put after it. None means "use `prompt`".
    prefix: Json | None = None
    instruction: str = ""


class Summary(Struct, frozen=True):
    text: str  # without reasoning blocks
    finish: Literal["stop", "length", "tool_call", "refused"] = "stop"
    input_tokens: int | None = None  # cached ones included
    output_tokens: int | None = None
    cached_tokens: int | None = None


class Summarizer:
    """Subclass it and write `summarize`, with `def` or `async def`."""

    extends_prefix = False  # whether it wants `SummaryRequest.prefix`

    def summarize(self, request: SummaryRequest) -> Summary | str | Awaitable[Summary | str]:
        raise NotImplementedError

    def own_window(self) -> int | None:
        """The window of the model that writes summaries, where it may differ from the agent's. May block."""
        return None

    def served_window(self, model: str) -> int | None:
        """The window that this summarizer's server reports for a model. May block; never raises."""
        return None


SummarizerLike = Summarizer | Callable[[str], str] | Callable[[str], Awaitable[str]]
