"""Compaction through a real llama.cpp server. It tests the wire, not the quality of a small model's summary.

    llama-server -m SmolLM2-135M-Instruct-q8.gguf --port 8080 -c 2048 -np 1 --jinja \\
        --temp 0 --repeat-penalty 1.3 --repeat-last-n 256   # or so small a model loops until it is cut off
    FOLDLOG_TEST_LLAMA_URL=http://127.0.0.1:8080 pytest tests/test_llama_summary.py
"""

import os

import httpx2
import pytest
from histories import assistant, checkpoint_in, user

from foldlog import Compactor
from foldlog.summarizers.http import HTTP_SUMMARIZERS

URL = os.environ.get("FOLDLOG_TEST_LLAMA_URL", "").rstrip("/")
pytestmark = pytest.mark.skipif(not URL, reason="set FOLDLOG_TEST_LLAMA_URL to a llama.cpp server with a small window")
LOG = "The night shift packed {0} crates at dock {0}. Two labels were torn and were printed again before the van left. "


@pytest.mark.parametrize("api", HTTP_SUMMARIZERS)
def test_a_real_model_writes_the_summary_and_the_server_accepts_the_request(api):
    model = httpx2.get(f"{URL}/v1/models").json()["data"][0]
    turns = model["meta"]["n_ctx"] // 60
    history = [
        message for n in range(turns) for message in (user(f"What happened on day {n}?"), assistant(LOG.format(n) * 2))
    ]
    request = {"model": model["id"], "max_tokens": 16, "messages": [*history, user("And today?")]}
    assert httpx2.post(f"{URL}/v1/chat/completions", json=request, timeout=300).status_code == 400

    reports = []
    summarizer = HTTP_SUMMARIZERS[api](base_url=URL if api == "anthropic" else f"{URL}/v1", api_key="none")
    instructions = "Answer in two short sentences."  # a tiny model rambles to its cap otherwise
    compactor = Compactor(summarizer=summarizer, instructions=instructions, deadline=900, on_compaction=reports.append)
    fitted = compactor.fit(request)
    assert reports[0].fallback is None
    assert reports[0].summary_input_tokens > 1000
    assert "No model summarized" not in checkpoint_in(fitted)
    assert httpx2.post(f"{URL}/v1/chat/completions", json=fitted, timeout=300).status_code == 200
