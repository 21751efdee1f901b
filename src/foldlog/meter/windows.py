"""A model's window: from the argument, else the server, else the table, and never above what the provider has shown."""

import time
from collections.abc import Callable

from foldlog.errors import UnknownWindowError
from foldlog.meter.models import table_window

INFERRED_SECONDS = 3600
_MAX_MODELS = 1000


class Windows:
    def __init__(self, given: int | None) -> None:
        self._given = given
        self._learned: dict[str | None, tuple[int, float]] = {}

    def find(self, model: str | None, ask_server: Callable[[str], int | None] | None) -> int:
        known = self._given
        if known is None and model:
            known = (ask_server and ask_server(model)) or table_window(model)
        learned, expires = self._learned.get(model, (0, 0.0))
        if learned and (known is None or (learned < known and time.monotonic() < expires)):
            return learned
        if not known:
            subject = f"the window of model {model!r} is not known" if model else "the request names no model"
            raise UnknownWindowError(f"{subject}: give the window in tokens")
        return known

    def learn(self, model: str | None, window: int, *, stated: bool) -> None:
        """What was only inferred may have been a passing fault, so a better source takes over again after a while."""
        if len(self._learned) >= _MAX_MODELS:
            self._learned = {}
        self._learned[model] = window, float("inf") if stated else time.monotonic() + INFERRED_SECONDS
