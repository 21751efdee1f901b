"""The pages on which servers list their models and windows."""


def page(path, settings):
    """The body for a GET, or None for 404."""
    shown = {
        name: settings.advertised_window or settings.window_of(name) for name in (*settings.models, *settings.windows)
    }
    entries = {name: _entry(name, window, settings.advertise) for name, window in shown.items()}
    if path == "/v1/models":
        return {"object": "list", "data": list(entries.values()), "has_more": False}
    if path.startswith("/v1/models/"):
        return entries.get(path.removeprefix("/v1/models/"))
    if (settings.advertise, path) == ("props", "/props"):
        return {"default_generation_settings": {"n_ctx": settings.advertised_window or settings.window}}
    if (settings.advertise, path) == ("ollama", "/api/ps"):
        return {"models": [{"name": name, "model": name, "context_length": size} for name, size in shown.items()]}
    if (settings.advertise, path) == ("lmstudio", "/api/v0/models"):
        loaded = [{"id": name, "state": "loaded", "loaded_context_length": size} for name, size in shown.items()]
        return {"data": [{**entry, "max_context_length": 9_999_999} for entry in loaded]}
    return None


def _entry(name, window, advertise):
    entry = {"id": name, "object": "model", "type": "model", "created": 0, "owned_by": "fake", "display_name": name}
    if advertise == "llama.cpp":
        entry["meta"] = {"n_ctx": window, "n_ctx_train": 9_999_999}
    elif advertise not in (None, "props", "ollama", "lmstudio"):
        entry[advertise] = window
    return entry
