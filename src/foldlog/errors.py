"""The one exception tree. Every message names its cause and holds no conversation text."""


class FoldlogError(Exception):
    """The base of everything foldlog raises."""


class SettingError(FoldlogError, ValueError):
    """A setting has the wrong type or range."""


class InputError(FoldlogError, ValueError):
    """A request, message or file cannot be read."""


class WindowError(FoldlogError):
    """The request cannot be sized to the model's window."""


class UnknownWindowError(WindowError):
    """Neither an argument, the server nor the model table gives the window."""


class WindowTooSmallError(WindowError):
    """What cannot be compacted (system prompt, tools, pins, reply room) exceeds the window by itself."""


class SessionError(FoldlogError):
    """An event breaks a rule of the log."""


class SessionBusyError(SessionError):
    """A live process holds this session's open turn."""


class CompactionError(FoldlogError):
    """A compaction was refused or failed; the surface is as it was."""


class SummaryError(CompactionError):
    """The summarizer failed, or what it wrote cannot replace history."""


class ProviderError(SummaryError):
    """A provider refused a summary call. `body` is its reply, which may quote the request."""

    def __init__(self, message: str, status_code: int, body: object) -> None:
        super().__init__(message)
        self.status_code = status_code
        self.body = body


class RecallError(FoldlogError, LookupError):
    """A recall id or message number leads nowhere."""


class StoreError(FoldlogError):
    """The store cannot be opened, read or written; nothing in it was damaged."""


class ConflictError(StoreError):
    """Another writer changed the session first; nothing was written."""


def require_integer(name: str, value: object, minimum: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < minimum:
        raise SettingError(f"{name} must be an integer, {minimum} or more, not {value!r}")


def require_number(name: str, value: object, maximum: float) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value <= maximum:
        raise SettingError(f"{name} must be a number above 0 and at most {maximum:g}, not {value!r}")


def require_type(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise SettingError(f"{name} must be a {kind.__name__}, not {type(value).__name__}")


def require_texts(name: str, value: object) -> None:
    if not isinstance(value, list | tuple | set | frozenset) or not all(isinstance(item, str) for item in value):
        raise SettingError(f"{name} must be a list of strings")
