"""What a script is given and gives back."""

import json
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

from .refusals import Refused
from .tokens import texts


@dataclass
class Call:
    name: str
    arguments: dict | str = field(default_factory=dict)
    id: str | None = None  # by default a fresh one

    @property
    def json(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass
class Reply:
    text: str = ""  # cut at the request's cap, which makes the finish "length"
    calls: Sequence[Call] = ()
    thinking: str | None = None
    finish: str | None = None  # "stop", "length", "tool_call" or "refused"; by default what the content implies
    input_tokens: int | None = None  # reported in place of the real count
    usage: dict | bool = True  # False reports none; a dict is reported as it is
    status: int = 200  # any other sends `error`
    error: dict | str | None = None  # a body, or a message to put in the API's envelope; with 200, sent in the stream
    headers: dict = field(default_factory=dict)
    # Over HTTP only. Waits end early when the client hangs up or the provider closes.
    delay: float = 0  # seconds before the first byte
    event_delay: float = 0  # seconds between stream events
    die: bool | str = False  # halfway through, True drops the connection and "cleanly" ends the body


@dataclass
class Request:
    api: str
    body: dict
    headers: dict = field(default_factory=dict)  # names in lower case
    path: str = ""  # with its query
    raw: bytes = field(default=b"", repr=False)
    tokens: int = 0  # the whole input as it was sent
    cached: int = 0
    dropped: int = 0  # tokens lost to silent truncation
    cap: int | None = None
    refusal: Refused | None = None
    sent: bytearray = field(default_factory=bytearray, repr=False)  # the reply's body, so far
    hung_up: threading.Event = field(default_factory=threading.Event, repr=False)  # the client left mid-reply

    @property
    def model(self):
        return self.body.get("model")

    @property
    def stream(self):
        return bool(self.body.get("stream"))

    @property
    def messages(self):
        return messages_of(self.body)

    @property
    def text(self):
        """All that is readable in the messages."""
        return "\n".join(texts(self.messages))

    @property
    def last_text(self):
        return "\n".join(texts(self.messages[-1:]))


@dataclass
class Outcome:
    """A reply with its numbers settled, ready for an API to put in its own shape."""

    request: Request
    reply: Reply
    serial: str
    input_tokens: int
    output_tokens: int
    cached: int
    written: int

    def usage(self, measured):
        return measured if self.reply.usage is True else self.reply.usage or None

    def calls(self, prefix):
        return [(call.id or f"{prefix}_{self.serial}_{n}", call) for n, call in enumerate(self.reply.calls)]


def messages_of(body):
    messages = body.get("messages", body.get("input")) or []
    return [{"role": "user", "content": messages}] if isinstance(messages, str) else messages


def pieces(text):
    """A text as a handful of stream deltas."""
    size = max(4, len(text) // 8)
    return [text[start : start + size] for start in range(0, len(text), size)]


def in_order(*replies):
    """A script that plays the replies in turn, then repeats the last."""
    remaining = iter(replies)
    return lambda request: next(remaining, replies[-1])
