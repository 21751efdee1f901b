"""What Anthropic Messages refuses."""

from functools import partial
from itertools import pairwise

from .anthropic_prompt import THINKING, Turn, blocks_of, check_signatures, markers, placed_blocks, turns_of
from .refusals import check_alternation, refusal

refuse = partial(refusal, "anthropic")
_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_NO_TURN = Turn(0, "", [])


def check(body, headers, settings):
    if not isinstance(body.get("max_tokens"), int):
        raise refuse("cap", "max_tokens: Field required")
    if "max_completion_tokens" in body:
        raise refuse("cap", "max_completion_tokens: Extra inputs are not permitted")
    _check_content(body)
    turns = turns_of(body)
    _check_compaction(body, turns)
    _check_order(turns)
    _check_pairing(turns)
    _check_server_tools(turns)
    _check_markers(body)
    _check_thinking(body, headers, turns, settings)
    if settings.alternate:
        check_alternation("anthropic", ["system", *(message["role"] for message in body["messages"])])


def _check_content(body):
    if not body["messages"]:
        raise refuse("empty", "messages: at least one message is required")
    _check_texts("system", blocks_of(body.get("system") or None))
    for index, message in enumerate(body["messages"]):
        if message["role"] not in ("user", "assistant", "system"):
            raise refuse("shape", f'messages: Unexpected role "{message["role"]}".')
        if not message["content"]:
            raise refuse("empty", f"messages.{index}: all messages must have non-empty content")
        _check_texts("messages", blocks_of(message["content"]))


def _check_texts(place, blocks):
    for block in blocks:
        if block["type"] == "text" and not block["text"].strip():
            wording = "contain non-whitespace text" if block["text"] else "be non-empty"
            raise refuse("empty", f"{place}: text content blocks must {wording}")
        if block["type"] == "tool_result" and isinstance(block.get("content"), list):
            _check_texts(place, block["content"])


def _check_compaction(body, turns):
    if body.get("compaction") and body.get("context_management"):
        raise refuse("compaction", "`compaction` cannot be combined with `context_management`")
    blocks = [block for turn in turns for block in turn.blocks]
    if any(block["type"] == "compaction" for block in blocks[1:]):
        raise refuse("compaction", "compaction_block_misplaced: a signed `compaction` block must come first")


def _check_order(turns):
    if turns[0].role != "user" and turns[0].blocks[0]["type"] != "compaction":
        raise refuse("first_message", 'messages: first message must use the "user" role')
    ending = turns[-1].blocks[-1]
    paused = ending["type"] in (*_SERVER_CALLS, "compaction") or _is_server_result(ending)
    if turns[-1].role == "assistant" and not paused:
        wording = (
            "This model does not support assistant message prefill. The conversation must end with a user message."
        )
        raise refuse("trailing_assistant", wording)
    for before, turn, after in zip(turns, turns[1:], [*turns[2:], _NO_TURN], strict=False):
        follows_user = before.role == "user" or _is_server_result(before.blocks[-1])
        if turn.role == "system" and (not follows_user or after.role == "user"):
            wording = "role 'system' must follow a 'user' message, and precede an 'assistant' message or end the array"
            raise refuse("system_placement", f"messages.{turn.index}: {wording}")


def _check_pairing(turns):
    seen = set()
    for before, turn in pairwise([_NO_TURN, *turns, _NO_TURN]):
        calls = [block["id"] for block in before.blocks if block["type"] == "tool_use"]
        results = [block["tool_use_id"] for block in turn.blocks if block["type"] == "tool_result"]
        if len(set(calls) - seen) < len(calls):
            raise refuse("unique_ids", f"messages.{before.index}: `tool_use` ids must be unique")
        seen.update(calls)
        if orphans := [result for result in results if result not in calls or turn.role != "user"]:
            raise refuse(
                "pairing",
                f"messages.{turn.index}: unexpected `tool_use_id` found in `tool_result` blocks: {orphans[0]}. "
                "Each `tool_result` block must have a corresponding `tool_use` block in the previous message.",
            )
        if len(set(results)) < len(results):
            raise refuse("pairing", f"messages.{turn.index}: each tool_use must have a single result.")
        leading = {block.get("tool_use_id") for block in turn.blocks[: len(calls)]}
        if missing := [call for call in calls if call not in leading]:
            raise refuse(
                "pairing",
                f"messages.{before.index}: `tool_use` ids were found without `tool_result` blocks immediately after: "
                f"{', '.join(missing)}. Each `tool_use` block must have a corresponding `tool_result` block in the "
                "next message.",
            )


def _is_server_result(block):
    return block["type"].endswith("_tool_result")


def _check_server_tools(turns):
    waiting = set()
    for turn in turns:
        for block in turn.blocks:
            if block["type"] in _SERVER_CALLS:
                waiting.add(block["id"])
            elif _is_server_result(block):
                if block["tool_use_id"] not in waiting:
                    wording = f"unexpected `tool_use_id` found in `{block['type']}` blocks: {block['tool_use_id']}"
                    raise refuse("server_tool", f"messages.{turn.index}: {wording}")
                waiting.remove(block["tool_use_id"])
            elif waiting and turn.role == "user" and block["type"] != "tool_result":
                wording = f"tool use with id `{min(waiting)}` was found without a corresponding result block"
                raise refuse("server_tool", f"messages.{turn.index}: {wording}")


def _check_markers(body):
    blocks = [block for _, block in placed_blocks(body)]
    if any(block.get("type") in THINKING and markers(block) for block in blocks):
        raise refuse("cache_markers", "thinking.cache_control: Extra inputs are not permitted")
    lifetimes = [marker.get("ttl") or "5m" for block in [*blocks, body] for marker in markers(block)]
    if len(lifetimes) > 4:
        wording = f"A maximum of 4 blocks with cache_control may be provided. Found {len(lifetimes)}."
        raise refuse("cache_markers", wording)
    if ("5m", "1h") in pairwise(lifetimes):
        raise refuse("cache_markers", "a ttl='1h' cache_control block must not come after a ttl='5m' one")


def _check_thinking(body, headers, turns, settings):
    thinking = body.get("thinking") or {}
    binding = thinking.get("block_binding") or {}
    if binding and _BINDING_BETA not in headers.get("anthropic-beta", ""):
        raise refuse("shape", "thinking.block_binding: Extra inputs are not permitted")
    if thinking.get("budget_tokens", -1) >= body["max_tokens"]:
        raise refuse("cap", "`max_tokens` must be greater than `thinking.budget_tokens`.")
    if any(block["type"] in THINKING for turn in turns for block in turn.blocks):
        bound = settings.bind_thinking and binding.get("prefix_mismatch_behavior") != "drop_block"
        check_signatures(body, settings, bound)
    if settings.manual_thinking and thinking.get("type") == "enabled":
        opening = _running_turn(turns)
        if opening and (found := opening.blocks[0]["type"]) not in THINKING:
            raise refuse(
                "thinking_required",
                f"messages.{opening.index}.content.0.type: Expected `thinking` or `redacted_thinking`, but found "
                f"`{found}`. When `thinking` is enabled, a final `assistant` message must start with a thinking block.",
            )


def _running_turn(turns):
    """The first assistant message of the tool loop that is still going."""
    opening = None
    for turn in turns:
        if turn.role == "assistant":
            opening = opening or turn
        elif turn.role == "user" and turn.blocks[0]["type"] != "tool_result":
            opening = None
    return opening
