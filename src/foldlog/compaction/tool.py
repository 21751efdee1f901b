"""The `compact` tool. It takes effect by appearing as a call in the history; running it only acknowledges."""

from collections.abc import Sequence
from typing import NamedTuple

from foldlog.content import ToolCall
from foldlog.jsonio import decode
from foldlog.recall import ToolSpec, is_tool
from foldlog.session import Node

COMPACT = ToolSpec(
    "compact",
    "Fold the conversation so far into a checkpoint, to free room. Call it when one task is finished and the next "
    "will not need its details. The originals are kept and can be searched.",
    {
        "type": "object",
        "properties": {"focus": {"type": "string", "description": "What the checkpoint should dwell on."}},
        "additionalProperties": False,
    },
)
ACKNOWLEDGEMENT = "The conversation before this step will be folded into a checkpoint. Carry on."


class Ask(NamedTuple):
    position: int  # on the surface
    focus: str | None


def latest_ask(nodes: Sequence[Node], after: int) -> Ask | None:
    """The last call of the tool among the originals whose seq is above `after`."""
    for position in reversed(range(len(nodes))):
        if nodes[position].last.seq <= after:
            break
        for block in nodes[position].reading.blocks:
            if isinstance(block, ToolCall) and is_tool(block.name, COMPACT):
                try:
                    arguments = decode(block.arguments or "{}")
                except ValueError:
                    continue
                # Other arguments mean somebody else's tool of the same name.
                if isinstance(arguments, dict) and arguments.keys() <= {"focus"}:
                    return Ask(position, str(arguments.get("focus") or "") or None)
    return None
