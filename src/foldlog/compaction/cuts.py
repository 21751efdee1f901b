"""The walk that chooses where the head ends and the verbatim tail begins."""

from collections.abc import Sequence


def walk(sizes: Sequence[int], allowed: Sequence[bool], retain: float) -> int:
    """Go back from the tail until `retain` is reached, then on to an allowed cut. 0 means that there is none."""
    cut, kept = len(sizes), 0
    while cut and (kept < retain or not allowed[cut]):
        cut -= 1
        kept += sizes[cut]
    return cut
