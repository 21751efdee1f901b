"""What `wrap` adds to a call of OpenAI's SDK. The peer has no wrapper, so the same SDK goes through its proxy."""

import tempfile
import time
from pathlib import Path
from statistics import median

from openai import OpenAI
from proxy_rig import SIZES, history, peer_proxy, provider, step

from foldlog import Compactor, wrap

WINDOW, WARM_UP = 128_000, 2


def call(client, messages):
    # As extra_body the messages skip the SDK's walk over their types, whose jitter would drown the difference.
    began = time.perf_counter()
    chunks = list(
        client.chat.completions.create(model="m", messages=[], extra_body={"messages": messages}, stream=True)
    )
    assert chunks[-1].usage
    return time.perf_counter() - began


def main():
    print("Latency added to a call of OpenAI's SDK, median ms")
    print(f"{'messages':>9}{'SDK alone':>11}{'wrap':>8}{'cliffcompaction':>17}{'ratio':>7}")
    with (
        provider() as direct,
        peer_proxy(direct.url, WINDOW) as peer,
        tempfile.TemporaryDirectory() as folder,
        Compactor(WINDOW, store=Path(folder, "store.db")) as compactor,
    ):
        bare, proxied = (OpenAI(base_url=f"{server.url}/v1", api_key="x") for server in (direct, peer))
        clients = [bare, wrap(bare, compactor), proxied]
        for size in SIZES:
            messages, times = history(size, f"Read {size} parts."), [[], [], []]
            for turn in range(WARM_UP + (9 if size > 2000 else 45)):
                messages += step(size + turn, 400)
                for index in range(turn, turn + 3):  # each goes first in turn
                    times[index % 3].append(call(clients[index % 3], messages))
            base, *through = (median(seconds[WARM_UP:]) * 1000 for seconds in times)
            own, other = (each - base for each in through)
            print(f"{size:9,}{base:11.2f}{own:8.2f}{other:17.2f}{own / other:7.2f}")


if __name__ == "__main__":
    main()
