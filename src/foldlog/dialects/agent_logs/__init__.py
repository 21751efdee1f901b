"""Coding agents' own logs, one file a format. Each gives the history that the agent would send next.

That is the live branch: after the agent's own compaction, its summary and what it kept, not what came before.
With `whole`, it is that branch from its first message, as if the agent had never compacted.
"""

from foldlog.dialects.agent_logs.claude_code import claude_code_request
from foldlog.dialects.agent_logs.codex import OpenRollout, codex_request
from foldlog.jsonio import Json

_CODEX_TYPES = ("session_meta", "response_item")
_CLAUDE_CODE_KEYS = {"parentUuid", "sessionId", "leafUuid"}


def request_from_log(records: dict[int, Json], open_rollout: OpenRollout, *, whole: bool) -> Json | None:
    """A request body from records by line number, or None if they are no agent's log."""
    for record in records.values():
        if "role" in record:
            return None
        if record.get("type") in _CODEX_TYPES and "payload" in record:
            return codex_request(records, open_rollout, whole=whole)
        if "type" in record and not _CLAUDE_CODE_KEYS.isdisjoint(record):
            return claude_code_request(records, whole=whole)
    return None
