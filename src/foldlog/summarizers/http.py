"""Summarizers that stream from a model server, one for each API."""

import os
import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import TYPE_CHECKING, ClassVar

from msgspec.structs import replace

from foldlog import jsonio
from foldlog.dialects.continuation import continued
from foldlog.dialects.refusals import read_refusal
from foldlog.dialects.replies import Api, Reply, ReplyReader, read_reply
from foldlog.errors import ProviderError, SettingError, SummaryError, require_integer, require_type
from foldlog.jsonio import Json
from foldlog.summarizers.base import Summarizer, Summary, SummaryRequest
from foldlog.summarizers.served_window import OPENAI_HOST, TIMEOUT_SECONDS, ServedWindows

if TYPE_CHECKING:
    import httpx2

CONNECT_SECONDS = 10.0
SILENCE_SECONDS = 600.0  # a local server says nothing while it reads a long prompt
_CREDENTIAL_HEADERS = {"authorization", "x-api-key", "api-key"}


class HttpSummarizer(Summarizer):
    """Holds no connection between calls, so one instance serves any number of threads and event loops.

    `build_body` says what to ask and `send` asks it; either can be overridden alone.
    `post` sends a body by the caller's own means, in place of a new connection.
    The environment's key is used only if neither `api_key` nor `headers` gives a credential; `api_key=""` sends none.
    """

    api: ClassVar[Api]
    _path: ClassVar[str]
    _version_path: ClassVar[str] = ""  # what the API's own SDK adds to a base URL
    _variables: ClassVar[str] = "OPENAI"
    _default_url: ClassVar[str] = f"https://{OPENAI_HOST}/v1"
    # Fields that some servers refuse, each with the name to try next, or None to go without.
    _alternatives: ClassVar[Mapping[str, str | None]] = {}

    def __init__(
        self,
        model: str | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        window: int | None = None,
        *,
        post: "Callable[[Json], AbstractAsyncContextManager[httpx2.Response]] | None" = None,
    ) -> None:
        for name, value in (("model", model), ("base_url", base_url), ("api_key", api_key)):
            require_type(name, "" if value is None else value, str)
        if window is not None:
            require_integer("window", window, 1)
        self.model = model
        self.window = window
        self.base_url = base_url or os.environ.get(f"{self._variables}_BASE_URL") or self._default_url
        self._root = _api_root(self.base_url, self._version_path)
        given = _checked_headers(headers or {})
        if api_key is None and _CREDENTIAL_HEADERS & given.keys():
            api_key = ""
        self._headers = _checked_headers(self._own_headers(api_key)) | given
        self._renamed: dict[str, str | None] = {}  # the alternatives that this server turned out to need
        self._windows, self._post = ServedWindows(), post

    async def summarize(self, request: SummaryRequest) -> Summary:
        body = self.build_body(request)
        reply = await self._send_adapting(body)
        if reply.error is not None:
            raise self.refusal(200, reply.error)
        if reply.finish is None:
            raise SummaryError(f"the reply from {self._server} ended before the summary was finished")
        usage = reply.usage
        return Summary(reply.text, reply.finish, usage.input_tokens, usage.output_tokens, usage.cached_tokens)

    def build_body(self, request: SummaryRequest) -> Json:
        fields = {"stream": True, **self._fields(request)}
        if request.prefix:
            return continued(self.api, request.prefix, _valid(request.instruction), fields)
        model = self.model or request.model
        if not model:
            raise SummaryError("no model to summarize with: name one in the request, or give the summarizer `model`")
        return {"model": model, **fields}

    async def send(self, body: Json) -> Reply:
        """Raises `ProviderError` for an error status, and `SummaryError` if the connection fails."""
        import httpx2

        try:
            async with (self._post or self._connect)(body) as response:
                return await self.read_response(response)
        except httpx2.HTTPError as error:
            raise SummaryError(f"the summary call to {self._server} failed: {type(error).__name__}") from error

    @asynccontextmanager
    async def _connect(self, body: Json) -> "AsyncIterator[httpx2.Response]":
        import httpx2

        url = self._root.copy_with(path=self._root.path.rstrip("/") + self._path)
        headers = self._headers | {"content-type": "application/json"}
        async with (
            httpx2.AsyncClient(timeout=httpx2.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS)) as client,
            client.stream("POST", url, content=jsonio.encode(body), headers=headers) as response,
        ):
            yield response

    async def read_response(self, response: "httpx2.Response") -> Reply:
        if not response.is_success:
            await response.aread()
            try:
                body = jsonio.decode(response.content)
            except ValueError:
                body = response.text
            raise self.refusal(response.status_code, body)
        if "application/json" in response.headers.get("content-type", ""):
            return read_reply(self.api, await response.aread())
        reader = ReplyReader(self.api)
        async for chunk in response.aiter_bytes():
            reader.feed(chunk)
        return reader.close()

    def refusal(self, status: int, body: object) -> ProviderError:
        """The provider's own wording may quote the request or the key, so it stays in `body`."""
        refusal = read_refusal(body, status)
        causes = {
            200: "an error in place of the summary",
            401: f"the key is missing or wrong; see {self._variables}_API_KEY",
            404: "no such model or path",
            429: "rate limit or quota",
        }
        cause = refusal.kind if refusal else causes.get(status)
        detail = f" ({cause})" if cause else ""
        return ProviderError(f"{self._server} answered the summary call with HTTP {status}{detail}", status, body)

    def own_window(self) -> int | None:
        return self.window or (self.served_window(self.model) if self.model else None)

    def served_window(self, model: str) -> int | None:
        import httpx2

        def get(url: httpx2.URL) -> bytes:  # redirects are not followed, so no other origin is contacted
            response = httpx2.get(url, headers=self._headers, timeout=TIMEOUT_SECONDS)
            return response.content if response.is_success else b""

        return self._windows.find(self._root, model, get)

    @property
    def _server(self) -> str:
        return self._root.netloc.decode()

    async def _send_adapting(self, body: Json) -> Reply:
        """Sends again, renamed or left out, a field that the server refuses by name, and remembers what worked."""
        renamed = dict(self._renamed)
        while True:
            sent = {name: value for field, value in body.items() if (name := renamed.get(field, field))}
            try:
                reply = await self.send(sent)
            except ProviderError as error:
                if error.status_code not in (400, 422) or read_refusal(error):
                    raise
                untried = (self._alternatives.keys() & body.keys()) - renamed.keys()
                refused = {field: self._alternatives[field] for field in untried if field in str(error.body)}
                if not refused:
                    raise
                renamed |= refused
            else:
                self._renamed = renamed
                return reply

    def _own_headers(self, api_key: str | None) -> dict[str, str]:
        key = (os.environ.get("OPENAI_API_KEY", "") if api_key is None else api_key).strip()
        return {"authorization": f"Bearer {key}"} if key else {}

    def _fields(self, request: SummaryRequest) -> Json:
        raise NotImplementedError


class ChatSummarizer(HttpSummarizer):
    """Chat Completions, from OpenAI or any server that speaks it."""

    api = "chat"
    _path = "/chat/completions"
    _alternatives: ClassVar[Mapping[str, str | None]] = {
        "max_tokens": "max_completion_tokens",
        "max_completion_tokens": "max_tokens",
        "stream_options": None,
    }

    def _fields(self, request: SummaryRequest) -> Json:
        # Elsewhere the older name goes first: a server that does not know the newer one may ignore it silently.
        cap = "max_completion_tokens" if self._root.host == OPENAI_HOST else "max_tokens"
        return {"messages": _prompt(request), cap: request.max_tokens, "stream_options": {"include_usage": True}}


class AnthropicSummarizer(HttpSummarizer):
    """Anthropic Messages. As in Anthropic's SDK, the base URL needs no `/v1`."""

    api = "anthropic"
    _path = "/messages"
    _version_path = "/v1"
    _variables = "ANTHROPIC"
    _default_url = "https://api.anthropic.com"

    def _own_headers(self, api_key: str | None) -> dict[str, str]:
        headers = {"anthropic-version": "2023-06-01"}
        if key := (os.environ.get("ANTHROPIC_API_KEY", "") if api_key is None else api_key).strip():
            headers["x-api-key"] = key
        elif api_key is None and (token := os.environ.get("ANTHROPIC_AUTH_TOKEN", "").strip()):
            headers["authorization"] = f"Bearer {token}"
        return headers

    def _fields(self, request: SummaryRequest) -> Json:
        return {"messages": _prompt(request), "max_tokens": request.max_tokens}


class ResponsesSummarizer(HttpSummarizer):
    """OpenAI Responses. The provider is asked to store nothing."""

    api = "responses"
    _path = "/responses"
    _alternatives: ClassVar[Mapping[str, str | None]] = {"max_output_tokens": None}
    _SMALLEST_CAP = 16

    async def summarize(self, request: SummaryRequest) -> Summary:
        summary = await super().summarize(request)
        # llama.cpp says `completed` even when the cap ended the text.
        capped = summary.finish == "stop" and (summary.output_tokens or 0) >= self._cap(request)
        return replace(summary, finish="length") if capped else summary

    def _cap(self, request: SummaryRequest) -> int:
        return max(request.max_tokens, self._SMALLEST_CAP)

    def _fields(self, request: SummaryRequest) -> Json:
        return {"input": _prompt(request), "max_output_tokens": self._cap(request), "store": False}


HTTP_SUMMARIZERS: dict[str, type[HttpSummarizer]] = {
    kind.api: kind for kind in (ChatSummarizer, AnthropicSummarizer, ResponsesSummarizer)
}


def _prompt(request: SummaryRequest) -> list[Json]:
    return [{"role": "user", "content": _valid(request.prompt)}]


def _valid(text: str) -> str:
    # A lone surrogate is not valid text to most servers, and the log keeps the original.
    return text.encode("utf-8", "replace").decode()


def server_url(setting: str, text: str) -> "httpx2.URL":
    import httpx2

    try:
        url = httpx2.URL(text.strip())
    except httpx2.InvalidURL:
        url = httpx2.URL()
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
        raise SettingError(f"{setting} must be an http:// or https:// URL, such as http://localhost:8080/v1")
    return url


def _api_root(base_url: str, version_path: str) -> "httpx2.URL":
    url = server_url("base_url", base_url)
    return url.copy_with(path=url.path.rstrip("/").removesuffix(version_path) + version_path)


def _checked_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """An HTTP library would refuse a bad value later, quoting it."""
    require_type("headers", headers, Mapping)
    for name, value in headers.items():
        if not isinstance(name, str) or not isinstance(value, str) or re.search(r"[^\t -~]", name + value):
            raise SettingError(f"the header {name!r} must be one line of ASCII text; check the key and `headers`")
    return {name.lower(): value.strip() for name, value in headers.items()}
