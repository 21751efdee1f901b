"""The parts that stay in force when the messages that held them are folded.

The framework reads instructions, state, loaded capabilities and found tools back out of the history that it sends.
Without these it would go back to the first instructions, and hide tools that the model was using.
"""

from collections.abc import Hashable, Iterator
from typing import Any

from pydantic_ai import messages as ai

# Parts that the model never reads as they are.
RECORDS = ("instruction-baseline", "tool-availability-delta", "capability-load-delta", "model-settings-delta")


class Standing:
    def __init__(self) -> None:
        self._loading: dict[str, str] = {}  # capability ids, by the call that asked for each

    def read(self, part: Any) -> Iterator[tuple[Hashable, Any]]:
        """What to send in place of the next part of a history. The latest under each key wins, and None withdraws."""
        if isinstance(part, ai.CapabilityLoadDeltaPart):
            yield from ((("loaded", id), None) for id in part.unloaded)
        if part.part_kind in RECORDS:
            yield "baseline" if isinstance(part, ai.InstructionBaselinePart) else object(), part
        elif isinstance(part, ai.InstructionDeltaPart):
            yield ("instruction", str(part.id)), part
        elif isinstance(part, ai.CapabilityPart):
            if key := _capability_key(part):
                yield key, part
        elif isinstance(part, ai.LoadCapabilityCallPart):
            self._loading[part.tool_call_id] = part.capability_id or ""
        elif getattr(part, "outcome", None) == "success":
            yield from self._read_result(part)

    def _read_result(self, part: Any) -> Iterator[tuple[Hashable, Any]]:
        if isinstance(part, ai.ToolSearchReturnPart | ai.NativeToolSearchReturnPart):
            if names := [tool["name"] for tool in part.discovered_tools]:
                yield ("found", *names), ai.ToolAvailabilityDeltaPart(tools_added=names)
        elif isinstance(part, ai.LoadCapabilityReturnPart) and (id := self._loading.get(part.tool_call_id)):
            yield ("load", id), ai.CapabilityLoadDeltaPart(loaded=[id])
            if part.instructions:  # they came as a tool's result, so they do not go into the system prompt
                yield ("loaded", id), ai.UserPromptPart(f"The capability {id} is loaded. It says:\n{part.instructions}")


def _capability_key(part: ai.CapabilityPart) -> Hashable:
    if isinstance(part, ai.StatePart):
        return part.kind, part.key
    if part.compaction_survival:
        return part.kind, *(repr(getattr(part, name, None)) for name in part.compaction_survival.keep_latest_by)
    if part.rendering.voice == "instruction" and part.scope != "request":
        return part.kind, part.capability_id, str(part.model_content())
    return None


def lasts(part: Any, message: ai.ModelMessage, run_id: str | None) -> bool:
    """Some parts ask to outlive a fold only in the run that wrote them."""
    survival = getattr(part, "compaction_survival", None)
    return survival is None or survival.lifetime != "run" or (part.origin_run_id or message.run_id) == run_id
