"""Waves of 200 streams at once, each a new 100 KB conversation: errors, time, and the proxy's resident memory."""

import asyncio
import subprocess
import time
from statistics import median

from proxy_rig import foldlog_proxy, history, peer_proxy, provider

from foldlog.jsonio import encode

STREAMS, WAVES, EVENTS, SECONDS_APART, WINDOW = 200, 10, 18, 0.1, 128_000


async def is_whole(port, body):
    try:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        head = (
            b"POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\ncontent-length: %d\r\n\r\n"
        )
        writer.write(head % len(body) + body)
        reply = await asyncio.wait_for(reader.read(), 120)
        writer.close()
    except OSError:
        return False
    return reply.startswith(b"HTTP/1.1 200") and reply.count(b'"word "') == EVENTS and b"[DONE]" in reply


async def wave(port, bodies):
    began = time.perf_counter()
    results = await asyncio.gather(*(is_whole(port, body) for body in bodies))
    return results.count(False), time.perf_counter() - began


def resident_megabytes(process):
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process.pid)])) // 1024


def main():
    with (
        provider(EVENTS, SECONDS_APART) as direct,
        foldlog_proxy(direct.url, WINDOW) as ours,
        peer_proxy(direct.url, WINDOW) as peer,
    ):
        rows = {"foldlog": [], "cliffcompaction": []}
        for number in range(WAVES):
            histories = (history(50, f"Task {number}.{n}") for n in range(STREAMS))
            bodies = [encode({"model": "bench", "stream": True, "messages": messages}) for messages in histories]
            for row, proxy in zip(rows.values(), (ours, peer), strict=True):
                row.append((*asyncio.run(wave(proxy.port, bodies)), resident_megabytes(proxy)))
    print(f"{WAVES} waves of {STREAMS} streams at once; one stream alone takes {(EVENTS + 2) * SECONDS_APART:.1f} s")
    print(f"{'':16}{'errors':>7}{'s a wave':>10}  MB after each wave")
    for name, row in rows.items():
        errors, seconds, memory = zip(*row, strict=True)
        print(f"{name:16}{sum(errors):7}{median(seconds):10.1f}  {' '.join(map(str, memory))}")


if __name__ == "__main__":
    main()
