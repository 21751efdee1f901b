"""What the proxy, wrap and pause benchmarks share: a history, a provider that costs nothing, and the two proxies."""

import asyncio
import json
import random
import re
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

SIZES = (200, 2_000, 20_000)
_RANDOM = random.Random(6)
_WORDS = "the a of to and return value file error test line build import class self path data read write config".split()  # noqa: SIM905
_TEXT = "\n".join(" ".join(_RANDOM.choices(_WORDS, k=12)) for _ in range(2000))


def step(number, size=3700):
    """A call and its result: 2 KB a message by default."""
    call = {"id": f"call_{number}", "type": "function"}
    call["function"] = {"name": "read", "arguments": json.dumps({"path": f"src/part_{number}.py"})}
    start = number * 7919 % (len(_TEXT) - size)
    return [
        {"role": "assistant", "content": f"Reading part {number}.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": _TEXT[start : start + size]},
    ]


def history(messages, task="Read every part.", size=3700):
    return [{"role": "user", "content": task}, *(each for n in range(messages // 2) for each in step(n, size))]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def _process(arguments, port):
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)], stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    ) as process:
        try:
            while True:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                if process.poll() is not None:
                    raise RuntimeError(f"{arguments[:3]} ended with status {process.returncode}")
                time.sleep(0.05)
            process.port, process.url = port, f"http://127.0.0.1:{port}"
            yield process
        finally:
            process.terminate()


def provider(events=3, seconds_apart=0.0):
    port = free_port()
    return _process([__file__, port, events, seconds_apart], port)


@contextmanager
def foldlog_proxy(upstream, window):
    """With its SQLite store on, as by default."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        options = ["--upstream", upstream, "--port", port, "--window", window, "--store", Path(folder, "store.db")]
        with _process(["-m", "foldlog", "serve", *options], port) as process:
            yield process


def peer_proxy(upstream, window):
    port = free_port()
    options = ["--openai-upstream", upstream, "--port", port, "--threshold", int(window * 0.8)]
    return _process(["-m", "cliffcompaction", "serve", *options], port)


class _Provider(asyncio.Protocol):
    """Streams a chat reply to any request without parsing it. Its usage is a quarter of the request's bytes."""

    def __init__(self, events, seconds_apart):
        self.events, self.seconds_apart, self.left = events, seconds_apart, 0

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        if not self.left:
            head, _, data = data.partition(b"\r\n\r\n")
            self.left = self.size = int(re.search(rb"(?i)content-length: (\d+)", head)[1])
        self.left -= len(data)
        if not self.left:
            self.task = asyncio.ensure_future(self.reply())

    async def reply(self):
        word = {"choices": [{"index": 0, "delta": {"content": "word "}}]}
        usage = {"prompt_tokens": self.size // 4, "completion_tokens": self.events}
        end = {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "usage": usage}
        self.transport.write(
            b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
        )
        for event in [*[json.dumps(word)] * self.events, json.dumps(end), "[DONE]"]:
            frame = f"data: {event}\n\n".encode()
            self.transport.write(b"%x\r\n%s\r\n" % (len(frame), frame))
            if self.seconds_apart:
                await asyncio.sleep(self.seconds_apart)
        self.transport.write(b"0\r\n\r\n")


async def _provide(port, events, seconds_apart):
    loop = asyncio.get_running_loop()
    server = await loop.create_server(lambda: _Provider(events, seconds_apart), "127.0.0.1", port, backlog=1024)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_provide(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
