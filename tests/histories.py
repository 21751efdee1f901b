"""Conversations in any of the three APIs, and a hand-written agent loop judged by the fake provider."""

import base64
import json
import random
import re
import struct
import threading
import zlib
from itertools import pairwise

from fake_provider import Call, FakeProvider, Refused, Reply, said
from fake_provider.tokens import texts

from foldlog import Compactor

SYSTEM = "You are a careful agent."
# A token each, by any count.
_WORDS = re.findall(r"\w+", "we had to pack and send all of the new lot by noon but two were late")


def prose(tokens, seed=0):
    return " ".join(random.Random(seed).choices(_WORDS, k=max(1, tokens)))


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def calls(api, *made):
    """One step's calls, each `(id, name, arguments)`."""
    if api == "anthropic":
        blocks = [{"type": "tool_use", "id": id, "name": name, "input": args} for id, name, args in made]
        return [{"role": "assistant", "content": blocks}]
    made = [(id, {"name": name, "arguments": json.dumps(args)}) for id, name, args in made]
    if api == "responses":
        return [{"type": "function_call", "call_id": id, **function} for id, function in made]
    listed = [{"id": id, "type": "function", "function": function} for id, function in made]
    return [{"role": "assistant", "content": None, "tool_calls": listed}]


def results(api, *given):
    """One step's results, each `(id, content)`."""
    if api == "anthropic":
        return [user([{"type": "tool_result", "tool_use_id": id, "content": content} for id, content in given])]
    if api == "responses":
        return [{"type": "function_call_output", "call_id": id, "output": content} for id, content in given]
    return [{"role": "tool", "tool_call_id": id, "content": content} for id, content in given]


def step(api, id, result, name="read", **arguments):
    return calls(api, (id, name, arguments or {"path": f"src/file_{id}.py"})) + results(api, (id, result))


def work(api, steps, tokens=300, start=0):
    return [m for n in range(start, start + steps) for m in step(api, f"c{n}", f"value_{n}_x {prose(tokens, n)}")]


def body(api, history, system=SYSTEM, cap=200, **fields):
    if api == "anthropic":
        return {"model": "fake", "max_tokens": cap, "system": system, "messages": list(history), **fields}
    if api == "responses":
        return {"model": "fake", "max_output_tokens": cap, "instructions": system, "input": list(history), **fields}
    messages = [{"role": "system", "content": system}, *history]
    return {"model": "fake", "max_completion_tokens": cap, "messages": messages, **fields}


def history_of(request):
    messages = request.get("messages", request.get("input"))
    return messages[1:] if messages[0].get("role") == "system" else messages


def text_in(request):
    return "\n".join(texts(history_of(request) if isinstance(request, dict) else request))


def checkpoint_in(request):
    found = [text for text in texts(history_of(request)) if text.startswith("<foldlog-checkpoint>")]
    assert len(found) <= 1
    return found[0] if found else None


def recall_id(request):
    return re.findall(r"under id ([0-9a-f]{32})", checkpoint_in(request))[-1]


def image(api, size=10_000, width=800, height=600):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    png = b"\x89PNG\r\n\x1a\n" + struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header)) + bytes(size)
    data = base64.b64encode(png).decode()
    if api == "anthropic":
        return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    url = f"data:image/png;base64,{data}"
    return (
        {"type": "input_image", "image_url": url}
        if api == "responses"
        else {"type": "image_url", "image_url": {"url": url}}
    )


def text_part(api, text):
    return {"type": "input_text" if api == "responses" else "text", "text": text}


def fit(api, history, window, provider=None, compactor=None, pins=None, **fields):
    """Fit once, and have the provider accept the result."""
    sent = (compactor or Compactor(window)).fit(body(api, history, **fields), pins=pins)
    (provider or FakeProvider(window=window)).check(api, sent)
    return sent


def finish_drafts():
    for thread in threading.enumerate():
        if thread.name == "foldlog-job":
            thread.join(5)


class Agent:
    """With `style="returned"` it keeps what `fit` gave back; with "whole", its own full history."""

    def __init__(self, api, window, *, compactor=None, provider=None, style="whole", pins=None, **fields):
        self.api, self.style, self.pins, self.fields = api, style, pins, fields
        self.compactor = compactor or Compactor(window)
        self.provider = provider or FakeProvider(window=window)
        self.history, self.sent, self.steps = [user("Tidy the reports.")], [], 0
        self.recoveries = None  # set it to a list to recover from refusals

    def ask(self, reply="Done."):
        self.provider.script = reply
        request = self.compactor.fit(body(self.api, self.history, **self.fields), pins=self.pins)
        while True:
            try:
                answer = self.provider.answer(self.api, request)
                break
            except Refused as refused:
                if self.recoveries is None or (smaller := self.compactor.recover(request, refused)) is None:
                    raise
                self.recoveries.append((request, smaller))
                request = smaller
        self.sent.append(request)
        self.compactor.observe(request, answer)
        self.history = [*(history_of(request) if self.style == "returned" else self.history), *said(self.api, answer)]
        return request

    def work(self, steps, tokens=300, **reply):
        for _ in range(steps):
            self.steps += 1
            id = f"call_{self.steps}"
            self.ask(Reply(calls=[Call("read", {"path": f"src/file_{self.steps}.py"}, id)], **reply))
            self.history += results(self.api, (id, f"value_{self.steps}_x {prose(tokens, self.steps)}"))
        return self

    @property
    def rewrites(self):
        lists = list(map(history_of, self.sent))
        return sum(after[: len(before)] != before for before, after in pairwise(lists))
