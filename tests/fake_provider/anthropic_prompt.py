"""An Anthropic request as the model sees it, and the thinking signatures bound to that."""

import hashlib
from typing import NamedTuple

from .refusals import refusal
from .script import messages_of
from .tokens import Unit, canonical

THINKING = ("thinking", "redacted_thinking")
_OURS = "fake"


class Turn(NamedTuple):
    index: int  # of its first message
    role: str
    blocks: list


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def turns_of(body):
    """Neighbours of one role are merged, and whatever precedes an unsigned compaction block is ignored."""
    turns = []
    for index, message in enumerate(messages_of(body)):
        for block in blocks_of(message["content"]):
            if block["type"] == "compaction" and not block.get("signature"):
                turns = []
            if not turns or turns[-1].role != message["role"]:
                turns.append(Turn(index, message["role"], []))
            turns[-1].blocks.append(block)
    return turns


def placed_blocks(body):
    """Every tool and block in prompt order, each with its role."""
    # Claude Code's attribution block changes between requests and is no part of the prompt.
    system = [b for b in blocks_of(body.get("system")) if not b["text"].startswith("x-anthropic-billing-header")]
    return [
        *(("tools", tool) for tool in body.get("tools") or ()),
        *(("preamble", block) for block in system),
        *((turn.role, block) for turn in turns_of(body) for block in turn.blocks),
    ]


def markers(block):
    inner = blocks_of(block.get("content")) if block.get("type") == "tool_result" else []
    return [holder["cache_control"] for holder in [*inner, block] if holder.get("cache_control")]


def units(body):
    found = [
        Unit(
            canonical(_bare(block)) if role == "tools" else {"role": role, "content": _bare(block)},
            fixed=role in ("tools", "preamble"),
            breakpoint=bool(markers(block)),
        )
        for role, block in placed_blocks(body)
    ]
    if body.get("cache_control") and found:
        found[-1] = found[-1]._replace(breakpoint=True)
    return found


def sign(body, thinking):
    """Three digests: the block's own text, the prefix without thinking, and the nearest thinking before it."""
    *_, (_, prefix, previous) = _bindings(body)
    return _OURS + _digest(thinking) + prefix + previous


def check_signatures(body, settings, bound):
    for block, prefix, previous in _bindings(body):
        if block is None:
            return
        seal = _seal(block)
        if seal and not seal.startswith(_OURS) and settings.trust_foreign_state:
            continue
        wording = "Invalid `signature` in `thinking` block"
        if len(seal) != 52 or not seal.startswith(_OURS):
            raise refusal("anthropic", "signature", wording)
        if seal[4:20] != _digest(block.get("thinking", "")):
            wording = "`thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified."
            raise refusal("anthropic", "thinking_modified", wording)
        if bound and (seal[20:36] != prefix or previous not in (seal[36:], _digest(""))):
            raise refusal("anthropic", "signature", f"{wording}. The block is bound to a different conversation.")


def _bindings(body):
    """What each thinking block must be bound to, and last, with no block, what a new one would be."""
    prefix, previous = hashlib.sha256(), _digest("")
    for role, block in placed_blocks(body):
        if block.get("type") in THINKING:
            yield block, prefix.hexdigest()[:16], previous
            previous = _digest(_seal(block))
        else:
            prefix.update(canonical([role, _bare(block)]).encode("utf-8", "surrogatepass"))
    yield None, prefix.hexdigest()[:16], previous


def _seal(block):
    return block.get("signature") or block.get("data") or ""


def _bare(block):
    bare = {key: value for key, value in block.items() if value is not None and key != "cache_control"}
    if bare.get("type") == "tool_result":
        bare["content"] = [_bare(inner) for inner in blocks_of(bare.get("content"))]
    return bare


def _digest(text):
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:16]
