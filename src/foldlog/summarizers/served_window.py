"""Asks a model server for the window that it really serves. Each kind of server shows it on another page."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from foldlog import jsonio

if TYPE_CHECKING:
    import httpx2

TIMEOUT_SECONDS = 2.0
_FIELDS = (
    "loaded_context_length",  # LM Studio
    "n_ctx",  # llama.cpp
    "max_input_tokens",  # Anthropic
    "inputTokenLimit",  # Gemini
    "max_model_len",  # vLLM
    "context_length",  # OpenRouter, Ollama
    "max_context_length",  # Mistral
)


def ask_window(api_root: "httpx2.URL", headers: Mapping[str, str], model: str) -> int | None:
    """`api_root` is the URL under which `models` lies. No other origin is contacted: redirects are not followed."""
    import httpx2

    try:
        with httpx2.Client(headers=headers, timeout=TIMEOUT_SECONDS) as client:
            for path in _pages(api_root.path.rstrip("/"), model):
                response = client.get(api_root.copy_with(path=path))
                if response.is_success and (window := _window_on(response.content, model)):
                    return window
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError):
        pass  # a server that cannot be reached for one page is not tried for the next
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
