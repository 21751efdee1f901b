"""The proxy as an HTTP server."""

import gzip
import json
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx2
import pytest
from fake_provider import APIS, PATHS, FakeProvider, Reply
from sdk_agent import SUMMARY, Agent, door, eventually, script, steps_of, summaries_of

from foldlog import Compactor, SettingError
from foldlog.proxy import Proxy, listen, serving

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CHAT = PATHS["chat"]
HELLO = {"model": "fake", "messages": [{"role": "user", "content": "hi"}]}


@pytest.fixture(scope="module")
def running():
    with FakeProvider() as provider, Compactor(8000) as compactor:
        proxy = Proxy(provider.url + "/v1/", compactor, allowed_hosts=["Gateway"], max_body=1 << 20)
        with serving(proxy) as url, httpx2.Client(base_url=url) as http:
            yield provider, http


@pytest.fixture
def provider(running):
    provider = running[0]
    provider.script, provider.settings = script(), FakeProvider(window=8000).settings
    provider.requests, provider.refusals, provider.lookups = [], [], []
    return provider


@pytest.fixture
def http(running, provider):
    running[1].cookies.clear()
    return running[1]


def long_request(api, task):
    agent, offline = Agent(api, task=task), FakeProvider(script())
    for _ in range(19):
        agent.record(offline.answer(api, agent.request()))
    return agent.request()


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_a_request_that_fits_and_its_reply_pass_byte_for_byte(api, stream, compressed, provider, http):
    provider.script, provider.settings.gzip = Reply("héllo", headers={"x-codex-state": "s"}), compressed
    raw = json.dumps({**Agent(api).request(), "stream": stream, "unknown": 1.50}, indent=3).encode()
    headers = {"anthropic-beta": "a,b", "authorization": "Bearer k", "x-foldlog-scope": "me"}
    with http.stream("POST", PATHS[api] + "?beta=true&x=%2F", content=raw, headers=headers) as response:
        assert b"".join(response.iter_raw()) == provider.requests[0].sent
    [request] = provider.requests
    assert (request.raw, request.path) == (raw, PATHS[api] + "?beta=true&x=%2F")
    expected = dict(response.request.headers, host=provider.url.removeprefix("http://"))
    assert request.headers == {name: expected[name] for name in expected.keys() - {"x-foldlog-scope", "connection"}}
    assert response.headers["x-codex-state"] == "s"
    assert response.headers.get("content-encoding") == ("gzip" if compressed else None)


@pytest.mark.parametrize("compressed", [False, True])
def test_a_stream_is_not_buffered_and_a_client_that_leaves_hangs_up_the_provider(compressed, provider, http):
    provider.script, provider.settings.gzip = Reply("many words " * 50, event_delay=0.1), compressed
    with http.stream("POST", CHAT, json={**HELLO, "stream": True}) as response:
        assert any("many" in line for line in response.iter_lines())
    assert provider.requests[0].hung_up.wait(5)


def test_a_client_that_leaves_before_the_reply_hangs_up_the_provider(provider, http):
    provider.script = Reply("late", delay=30)
    with pytest.raises(httpx2.ReadTimeout):
        http.post(CHAT, json=HELLO, timeout=0.3)
    eventually(lambda: provider.requests and provider.requests[0].hung_up.is_set())


def test_a_reply_that_dies_does_not_look_whole(provider, http):
    provider.script = Reply("many words " * 50, die=True)
    with pytest.raises(httpx2.RemoteProtocolError):
        http.post(CHAT, json={**HELLO, "stream": True})
    assert http.post(CHAT, json=HELLO).status_code == 502


@pytest.mark.parametrize(("coding", "pack"), [("gzip", gzip.compress), ("zstd", zstd.compress)])
def test_compressed_requests(coding, pack, provider, http):
    def post(data):
        return http.post(PATHS["responses"], content=data, headers={"content-encoding": coding})

    small = pack(json.dumps(Agent("responses").request()).encode())
    assert post(small).status_code == 200
    assert provider.requests[0].raw == small
    assert post(pack(json.dumps(long_request("responses", coding)).encode())).status_code == 200
    assert SUMMARY in provider.requests[-1].text
    assert post(small[:-9]).json()["error"]["message"] == "The request body is not valid JSON."
    assert post(pack(b" " * (2 << 20))).status_code == 413


def test_a_body_over_the_limit_is_refused_with_or_without_a_length(provider, http):
    for content in (b" " * (2 << 20), iter([b" " * (1 << 20), b"{}"])):
        assert "larger than 1048576 bytes" in http.post(CHAT, content=content).text
    assert provider.requests == []


@pytest.mark.parametrize(
    "raw",
    [
        b"",
        b"{PRIVATE",
        b'["PRIVATE"]',
        b'{"messages": "PRIVATE"}',
        b'{"messages": [{"content": "PRIVATE"}]}',
        b"[" * 9999,
    ],
    ids=range(6),
)
def test_what_is_not_understood_is_forwarded_and_logged_without_its_text(raw, provider, http, caplog):
    if raw.startswith(b"[["):
        raw = b'{"messages": [{"role": "user", "content": "PRIVATE", "x": ' + b"[" * 200 + b"]" * 200 + b"}]}"
    direct, proxied = http.post(provider.url + CHAT, content=raw), http.post(CHAT, content=raw)
    assert proxied.status_code == direct.status_code
    assert proxied.is_success or proxied.content == direct.content
    assert "forwarded as it came" in caplog.text
    assert "PRIVATE" not in caplog.text


def test_history_on_the_server_and_other_paths_pass_through(provider, http):
    raw = json.dumps({**long_request("responses", "kept there"), "previous_response_id": "resp_1"}).encode()
    assert http.post(PATHS["responses"], content=raw).status_code >= 400
    assert [request.raw for request in provider.requests] == [raw]
    assert http.get("/v1/models").json()["data"][0]["id"] == "fake"
    assert http.head("/v1/hello").status_code == 200
    assert http.post("/v1/threads/t/messages", json=HELLO).status_code == 404
    assert http.get("/healthz").json() == {"status": "ok"}


def test_counting_gives_the_size_of_what_would_be_sent_but_a_lone_message_its_own(provider, http):
    def count(body):
        return http.post("/v1/messages/count_tokens?beta=true", json=body).json()["input_tokens"]

    request = long_request("anthropic", "count me")
    counted = count(request)
    http.post(PATHS["anthropic"], json=request)
    assert counted == provider.requests[-1].tokens < 8000
    assert SUMMARY in provider.requests[-1].text
    lone = {"model": "fake", "messages": [{"role": "user", "content": "word " * 20_000}]}
    assert count(lone) == provider.count("anthropic", lone)


def test_cookies_and_redirects_are_the_clients_business(provider, http):
    provider.script = Reply(status=307, error="moved", headers={"set-cookie": "a=1", "location": provider.url + CHAT})
    assert http.post(CHAT, json=HELLO).status_code == 307
    assert http.cookies["a"] == "1"
    http.cookies.clear()
    http.post(CHAT, json=HELLO)
    assert ["cookie" in request.headers for request in provider.requests] == [False, False]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "page.example"}, 403),
        ({"host": "127.0.0.1.example:80"}, 403),
        ({"host": "[bad"}, 403),
        ({"origin": "http://localhost:3000"}, 403),
        ({"origin": "null"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"connection": "Upgrade", "upgrade": "websocket"}, 426),
        ({"host": "LOCALHOST:1"}, 200),
        ({"host": "[::1]:1"}, 200),
        ({"host": "gateway:8787"}, 200),
        ({"sec-fetch-mode": "cors"}, 200),  # Node sends it
    ],
)
def test_who_is_served(headers, status, provider, http):
    assert http.get("/v1/models", headers=headers).status_code == status
    assert len(provider.lookups) == (status == 200)


def test_an_offer_of_http2_is_ignored(provider, http):
    offer = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": "AAMAAABk"}  # Java's default
    assert http.post(CHAT, json=HELLO, headers=offer).status_code == 200


def test_a_target_cannot_name_another_server(provider, http):
    with FakeProvider() as other:
        name = other.url.removeprefix("http://")
        for target in (f"{other.url}/v1/models", f"//{name}/v1/models", f"/@{name}/", "*"):
            with socket.create_connection((http.base_url.host, http.base_url.port)) as connection:
                connection.sendall(f"GET {target} HTTP/1.1\r\nHost: {name}\r\n\r\n".encode())
                assert connection.recv(12) in (b"HTTP/1.1 200", b"HTTP/1.1 400", b"HTTP/1.1 404")
    assert other.lookups == []


def test_streams_run_side_by_side(provider, http):
    together = threading.Barrier(40)
    provider.script = lambda request: together.wait(20) is None or request.last_text

    def chat(number):
        body = {"model": "fake", "stream": True, "messages": [{"role": "user", "content": f"n{number}"}]}
        return f'"n{number}"' in http.post(CHAT, json=body, timeout=30).text

    with ThreadPoolExecutor(40) as pool:
        assert all(pool.map(chat, range(40)))


def test_an_upstream_that_is_down_is_named():
    with socket.socket() as unheard, Compactor() as compactor:
        unheard.bind(("127.0.0.1", 0))
        name = f"127.0.0.1:{unheard.getsockname()[1]}"
        with serving(Proxy(f"http://{name}", compactor)) as url:
            response = httpx2.post(url + CHAT, json=HELLO)
    assert response.status_code == 502
    assert name in response.json()["error"]["message"]


def test_bad_settings_are_named(http, monkeypatch):
    for upstream in ("localhost:1", "http://me:secret@127.0.0.1", "http://127.0.0.1/?key=secret"):
        with pytest.raises(SettingError, match="the upstream") as raised:
            Proxy(upstream, Compactor())
        assert "secret" not in str(raised.value)
    with pytest.raises(SettingError, match="in use"):
        listen(port=http.base_url.port)
    monkeypatch.setenv("https_proxy", "ftp://me:secret@127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(SettingError, match="HTTPS_PROXY"):
        Proxy("https://provider.example", Compactor())


@pytest.mark.parametrize("background", [False, True])
def test_two_proxies_on_one_postgresql_send_what_one_would(background, postgres_url):
    def sent(count, store):
        with FakeProvider(script(thinking="hm"), window=8000, scale=1.3) as provider, ExitStack() as stack:
            doors = [
                door("proxy", "anthropic", provider, 8000, store=store, background=background) for _ in range(count)
            ]
            clients, agent = [stack.enter_context(each)[0] for each in doors], Agent("anthropic")
            for step in range(30):
                agent.client = clients[step % count]
                agent.paced_steps(1)
        assert provider.refusals == []
        assert len(summaries_of(provider)) >= 2
        return [[request.body for request in requests] for requests in (steps_of(provider), summaries_of(provider))]

    assert sent(2, postgres_url) == sent(1, None)
