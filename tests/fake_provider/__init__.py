"""A strict fake provider for Chat Completions, Anthropic Messages and Responses.

It refuses what the real ones refuse, in their words. It is the judge of foldlog's requests, so it never imports
foldlog. The APIs are named "chat", "anthropic" and "responses".

In process, with no socket or thread:

    provider = FakeProvider(window=8000)       # keywords are the fields of `Settings`
    tokens = provider.check("chat", body)      # raises `Refused` (.rule, .status_code, .body); records nothing
    tokens = provider.count("chat", body)      # no judging
    reply = provider.answer("chat", body)      # check, run the script, record; the unstreamed reply body
    history += said("chat", reply)             # the reply as messages or items for the next request

Over loopback HTTP:

    with FakeProvider(lambda request: Reply(calls=[Call("ls", {"path": "."})], thinking="hm")) as provider:
        OpenAI(base_url=provider.url + "/v1", api_key="x"), Anthropic(base_url=provider.url, api_key="x")
    provider.requests    # every model call, as a `Request`
    provider.refusals    # every `Refused` that a rule raised; scripted errors are not among them
    provider.lookups     # (path, headers) of every GET

The script is a function from a `Request` to a `Reply` or a text, or one fixed `Reply` or text; `in_order(a, b)` plays a
list. It runs on the connection's own thread and may block. `provider.script` and `provider.settings` can be changed
at any time.

Signatures and encrypted reasoning carry their own proof, so any instance can judge what another issued. For recorded
transcripts, whose signatures came from a real provider, set `trust_foreign_state=True`.
"""

from .provider import APIS, PATHS, FakeProvider, said
from .refusals import OVERFLOWS, Refused
from .script import Call, Reply, Request, in_order
from .settings import Settings
from .tokens import count_text

__all__ = [
    "APIS",
    "OVERFLOWS",
    "PATHS",
    "Call",
    "FakeProvider",
    "Refused",
    "Reply",
    "Request",
    "Settings",
    "count_text",
    "in_order",
    "said",
]
