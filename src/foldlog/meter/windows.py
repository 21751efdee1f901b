"""A model's window: from the argument, else the server, else the table, and never above what an error has stated."""

from collections.abc import Callable

from foldlog.errors import UnknownWindowError
from foldlog.meter.models import table_window

_MAX_MODELS = 1000


class Windows:
    def __init__(self, given: int | None) -> None:
        self._given = given
        self._stated: dict[str | None, int] = {}

    def known(self, model: str | None, ask_server: Callable[[str], int | None] | None) -> int | None:
        window = self._given
        if window is None and model:
            window = (ask_server and ask_server(model)) or table_window(model)
        return min(filter(None, (window, self._stated.get(model))), default=None)

    def find(self, model: str | None, ask_server: Callable[[str], int | None] | None) -> int:
        if window := self.known(model, ask_server):
            return window
        subject = f"the window of model {model!r} is not known" if model else "the request names no model"
        raise UnknownWindowError(f"{subject}: give the window in tokens")

    def learn(self, model: str | None, window: int) -> None:
        """Only what an error states: a window that is merely inferred stays with its conversation."""
        if len(self._stated) >= _MAX_MODELS:
            self._stated = {}
        self._stated[model] = window
