"""Whatever the history, window and summarizer: a valid request that fits, and nothing lost."""

import re

from fake_provider import APIS, Call, FakeProvider, Reply, said
from histories import Agent, image, prose, results, text_in, text_part, user
from hypothesis import given, settings
from hypothesis import strategies as st

from foldlog import Compactor, Summary

SIZES = st.sampled_from([3, 40, 40, 300, 300, 1200, 5000, 12_000])
MOVES = st.one_of(
    st.tuples(st.just("talk"), SIZES, SIZES),
    st.tuples(st.just("call"), st.sampled_from([3, 3, 300, 5000]), st.lists(SIZES, min_size=1, max_size=5)),
    st.tuples(st.just("show"), st.just(3), st.integers(1, 3)),
)
SUMMARIZERS = [
    None,
    lambda prompt: "the gist",
    lambda prompt: "",
    lambda prompt: 1 / 0,
    lambda prompt: prompt + prompt,
    lambda prompt: prompt[: len(prompt) * 9 // 10],
    lambda prompt: Summary("cut", "length"),
]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    api=st.sampled_from(APIS),
    window=st.sampled_from([2000, 2000, 3000, 8000]) | st.integers(2000, 40_000),
    style=st.sampled_from(["whole", "returned"]),
    summarizer=st.sampled_from(SUMMARIZERS),
    pins=st.sampled_from([None, ["Keep this."]]),
    moves=st.lists(st.tuples(MOVES, st.booleans()), min_size=4, max_size=20),
)
def test_every_request_fits_and_every_original_can_be_found_and_read(api, window, style, summarizer, pins, moves):
    compactor = Compactor(window, summarizer=summarizer, background=False)
    provider = FakeProvider(window=window, overflow="deepseek", alternate=api == "chat")
    agent = Agent(api, window, compactor=compactor, provider=provider, style=style, pins=pins)
    texts = {}

    def text(size):
        marker = f"mark{len(texts)}q"
        half = prose(size // 2, len(texts))
        return texts.setdefault(marker, f"{half} {marker} {half}")

    for turn, ((kind, own_size, other), thinks) in enumerate(moves):
        ids = [f"c{turn}_{n}" for n in range(len(other))] if kind == "call" else []
        spoken = "ok" if ids else text(own_size)
        reply = Reply(spoken, [Call("write", {"text": prose(own_size)}, id) for id in ids], "hm" if thinks else None)
        request = agent.ask()
        # The same request again with no cap, so that the reply can be larger than any real one.
        free = {key: 10**6 if key.startswith("max_") else value for key, value in request.items()}
        agent.history[-1:] = said(api, FakeProvider(reply).answer(api, free))
        if kind == "call":
            agent.history += results(api, *((id, text(size)) for id, size in zip(ids, other, strict=True)))
        else:
            agent.history.append(
                user(text(other) if kind == "talk" else [text_part(api, "See."), *[image(api)] * other])
            )
    sent = agent.ask()

    page = text_in(sent)
    ids = re.findall(r"under id ([0-9a-f]{32})", page)
    for marker, original in texts.items():
        if original in page:
            continue
        id, hit = next((id, hit) for id in ids for hit in compactor.history_search(id, marker))
        pages = [compactor.history_read(id, hit.message, limit=16_000)]
        while pages[-1].next_offset:
            pages.append(compactor.history_read(id, hit.message, pages[-1].next_offset, limit=16_000))
        assert original in "".join(page.text for page in pages)
    (info,) = compactor.store.sessions()
    logged = [event.data["message"] for event in compactor.store.session(info.id).events if event.is_original]
    assert all(original in text_in(logged) for original in texts.values())
    assert style == "returned" or logged == agent.history[: len(logged)]
