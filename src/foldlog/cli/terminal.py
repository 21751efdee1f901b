"""Text on its way to a terminal stays text."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Control characters, which could move the cursor or retitle the window, are shown as escapes."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)
