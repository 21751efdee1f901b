"""What a proxy adds to one streamed call of a growing conversation, from the first byte sent to the last one read."""

import http.client
import time
from statistics import median

from proxy_rig import SIZES, foldlog_proxy, history, peer_proxy, provider, step

from foldlog.jsonio import encode

WINDOWS = {"folded to 128k": 128_000, "all of it fits": 100_000_000}
WARM_UP = 3


def call(connection, body):
    began = time.perf_counter()
    connection.request("POST", "/v1/chat/completions", body, {"content-type": "application/json"})
    reply = connection.getresponse().read()
    seconds = time.perf_counter() - began
    assert reply.endswith(b"[DONE]\n\n"), reply[:200]
    return seconds


def measure(servers, size):
    messages, times = history(size, f"Read {size} parts."), [[] for _ in servers]
    first_bytes = len(encode(messages))
    for turn in range(WARM_UP + (9 if size > 2000 else 61)):
        messages += step(size + turn, 400)
        body = encode({"model": "bench", "stream": True, "messages": messages})
        for index in range(turn, turn + len(servers)):  # each goes first in turn
            server = servers[index % len(servers)]
            if turn < WARM_UP:  # one connection may idle out while another server reads a history for the first time
                server.connection = http.client.HTTPConnection("127.0.0.1", server.port)
            times[index % len(servers)].append(call(server.connection, body))
    return first_bytes, [median(seconds[WARM_UP:]) * 1000 for seconds in times]


def main():
    print("Latency that a proxy adds, median ms")
    print(f"{'':16}{'messages':>9}{'MB':>6}{'direct':>8}{'foldlog':>9}{'cliffcompaction':>17}{'ratio':>7}")
    for label, window in WINDOWS.items():
        with provider() as direct, foldlog_proxy(direct.url, window) as ours, peer_proxy(direct.url, window) as peer:
            for size in SIZES:
                length, (base, *through) = measure([direct, ours, peer], size)
                own, other = (each - base for each in through)
                print(f"{label:16}{size:9,}{length / 1e6:6.1f}{base:8.2f}{own:9.2f}{other:17.2f}{own / other:7.2f}")


if __name__ == "__main__":
    main()
