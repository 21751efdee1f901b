"""Where a surface may be cut. Cut `i` falls before node `i`; cut `len(nodes)` falls after the last."""

from collections.abc import Sequence
from itertools import accumulate

from foldlog.content import ToolCall, ToolResult
from foldlog.session.surface import Node


class Pairing:
    """Judged on the nodes alone. A result answers the latest open call with its id, so ids may be reused."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        crossing = [0] * (len(nodes) + 2)  # +1 where a forbidden stretch of cuts begins, -1 after it
        open_calls: dict[str, list[tuple[int, ToolCall]]] = {}
        self.calls: dict[tuple[int, str], ToolCall] = {}  # by the position of the result and its call id
        self.newest_step = 0  # where the last run of assistant-side nodes starts
        last_user = -1
        in_run = False
        for position, node in enumerate(nodes):
            role = node.reading.role
            if role == "assistant" and in_run:
                crossing[position] += 1
                crossing[position + 1] -= 1
            elif role == "assistant":
                self.newest_step = position
            elif role == "user":
                last_user = position
            in_run = role == "assistant"
            for block in node.reading.blocks:
                if isinstance(block, ToolCall):
                    open_calls.setdefault(block.id, []).append((position, block))
                elif isinstance(block, ToolResult) and open_calls.get(block.call_id):
                    asked_at, self.calls[position, block.call_id] = open_calls[block.call_id].pop()
                    crossing[asked_at + 1] += 1
                    crossing[position + 1] -= 1

        # An unanswered call is abandoned once a later step begins; a hosted one, once the user speaks after that too.
        pending = sorted(
            (
                (position, call)
                for waiting in open_calls.values()
                for position, call in waiting
                if position >= self.newest_step or (call.hosted and position > last_user)
            ),
            key=lambda entry: entry[0],
        )
        self.pending = [call for _, call in pending]
        if pending:
            crossing[pending[0][0] + 1] += 1
        self.balanced = [count == 0 for count in accumulate(crossing[:-1])]
