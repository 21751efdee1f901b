"""The neutral blocks through which the engine reads a message. No message is ever rebuilt from them."""

from typing import Literal

from msgspec import Struct


class Text(Struct, frozen=True, gc=False):
    text: str


class Reasoning(Struct, frozen=True, gc=False):
    text: str
    sealed: int = 0  # characters of signature or encrypted state that travel with it


class Media(Struct, frozen=True, gc=False):
    kind: Literal["image", "audio", "file"]
    data: str = ""  # base64, bare or as a data: URL; empty when the provider fetches it


class Opaque(Struct, frozen=True, gc=False):
    """Something foldlog does not know, as JSON: counted and searched, never changed."""

    text: str


class ToolCall(Struct, frozen=True, gc=False):
    id: str
    name: str
    arguments: str
    hosted: bool = False  # the provider runs it, and may answer several steps later


class ToolResult(Struct, frozen=True, gc=False):
    call_id: str
    blocks: "tuple[Block, ...]"
    is_error: bool = False


Block = Text | Reasoning | Media | Opaque | ToolCall | ToolResult
Role = Literal["user", "assistant", "tool", "system"]


class Reading(Struct, frozen=True, gc=False):
    """One wire message or item. `role` is "assistant" for all that the model wrote, and "tool" if it holds a result."""

    role: Role
    blocks: tuple[Block, ...]
    # Where it goes to survive a fold, relative to the checkpoint. None for ordinary history.
    survives: Literal["before", "after"] | None = None

    @property
    def words(self) -> str:
        """What its author said, without results, calls or reasoning."""
        return "\n".join([block.text for block in self.blocks if isinstance(block, Text)])


def text_of(blocks: tuple[Block, ...]) -> str:
    """Everything readable in the blocks, each text exactly as it came."""
    return "\n".join(filter(None, map(_text_of, blocks)))


def _text_of(block: Block) -> str:
    if isinstance(block, ToolCall):
        return f"{block.name}({block.arguments})"
    if isinstance(block, ToolResult):
        return text_of(block.blocks)
    if isinstance(block, Media):
        return f"[{block.kind}]"
    return block.text
