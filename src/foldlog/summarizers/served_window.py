"""Asks a model server for the window that it really serves. Each kind of server shows it on another page."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from foldlog import jsonio

if TYPE_CHECKING:
    import httpx2

OPENAI_HOST = "api.openai.com"
TIMEOUT_SECONDS = 2.0
MISS_SECONDS = 300.0  # Ollama and LM Studio show a window only once the model is loaded, so a miss expires
_MAX_MODELS = 1000
_FIELDS = (
    "loaded_context_length",  # LM Studio
    "n_ctx",  # llama.cpp
    "max_input_tokens",  # Anthropic
    "inputTokenLimit",  # Gemini
    "max_model_len",  # vLLM
    "context_length",  # OpenRouter, Ollama
    "max_context_length",  # Mistral
)


class ServedWindows:
    """Remembers the answers, and nothing of who asked."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str], tuple[int | None, float]] = {}
        self._asking = threading.Lock()

    def find(self, api_root: "httpx2.URL", model: str, get: "Callable[[httpx2.URL], bytes]") -> int | None:
        """`api_root` is the URL under which `models` lies. `get` gives a page, or nothing for an error status."""
        if api_root.host == OPENAI_HOST:  # it shows no windows
            return None
        key = f"{api_root.host}:{api_root.port}{api_root.path}", model
        if known := self._fresh(key):
            return known[0]
        with self._asking:
            if known := self._fresh(key):
                return known[0]
            window = _ask(api_root, model, get)
            if len(self._known) >= _MAX_MODELS:
                self._known = {}
            self._known[key] = window, math.inf if window else time.monotonic() + MISS_SECONDS
            return window

    def _fresh(self, key: tuple[str, str]) -> tuple[int | None, float] | None:
        known = self._known.get(key)
        return known if known and time.monotonic() < known[1] else None


def _ask(api_root: "httpx2.URL", model: str, get: "Callable[[httpx2.URL], bytes]") -> int | None:
    with suppress(Exception):  # a server that cannot be reached for one page is not tried for the next
        for path in _pages(api_root.path.rstrip("/"), model):
            if window := _window_on(get(api_root.copy_with(path=path)), model):
                return window
    return None


def _pages(api_path: str, model: str) -> Iterator[str]:
    root = api_path.removesuffix("/v1")
    yield f"{api_path}/models"
    yield f"{api_path}/models/{quote(model, safe='', errors='replace')}"  # resolves Anthropic's aliases
    yield from (f"{root}/props", f"{root}/api/ps", f"{root}/api/v0/models")


def _window_on(content: bytes, model: str) -> int | None:
    try:
        page = jsonio.decode(content)
        entries = page.get("data", page.get("models"))
        if entries is None:
            return _window_of(page.get("default_generation_settings", page))
        for entry in entries:
            if entry.get("id", entry.get("name")) in (model, f"{model}:latest", f"models/{model}"):
                return _window_of(entry)
        # llama.cpp answers to any name with the one model that it has loaded.
        return _window_of(entries[0].get("meta") or {}) if len(entries) == 1 else None
    except (ValueError, TypeError, AttributeError, LookupError):
        return None


def _window_of(entry: dict[str, Any]) -> int | None:
    fields = {**entry, **(entry.get("meta") or {})}
    if "state" in fields:  # LM Studio's maximum is what the model could be loaded with
        fields.pop("max_context_length", None)
    return next((size for name in _FIELDS if type(size := fields.get(name)) is int and size > 0), None)
