"""All that code carries for a checkpoint, read from the originals, so that it does not decay from round to round."""

import re
import threading
from collections.abc import Sequence

from foldlog.compaction.layered.checkpoint.actions import Actions
from foldlog.compaction.layered.checkpoint.names import ARGUMENT, RESULT, STATED, Names
from foldlog.compaction.layered.checkpoint.statements import Statements
from foldlog.compaction.layered.checkpoint.words import Words
from foldlog.content import Media, Opaque, Reading, Reasoning, Text, ToolCall, ToolResult, text_of
from foldlog.session import Node
from foldlog.session.events import CHECKPOINT_OPENING

_QUOTED = re.compile(r"<(said|earlier)(?: n=\d{1,12})?>([^<]*(?:<(?!/?(?:said|earlier)\b)[^<]*)*)</\1>")


def words_of(message: Reading) -> str:
    """What arrived as the user. An image sent by itself is a request too."""
    media = [block for block in message.blocks if isinstance(block, Media)]
    return message.words.strip() or text_of(tuple(media))


class Ledger:
    """The same originals give the same ledger, however they were batched."""

    def __init__(self, first: int = 1) -> None:
        self.first, self.number, self.seq = first, first - 1, -1  # the originals read so far
        self.words, self.actions, self.names, self.statements = Words(), Actions(), Names(), Statements()
        self.lock = threading.RLock()  # a draft's thread reads ahead

    def read(self, originals: Sequence[Node]) -> None:
        """Takes those that follow on from what it has."""
        with self.lock:
            for node in originals:
                if node.number == self.number + 1:
                    self._read(node)
                    self.number, self.seq = node.number, node.seq

    def read_ahead(self, originals: Sequence[Node]) -> None:
        """From another thread, so that the fold has little left to do."""
        with self.lock:
            self.read(originals)
            self.names.ranked(self.number)

    def _read(self, node: Node) -> None:
        number, reading = node.number, node.reading
        words = reading.words.strip()
        if node.event.type == "context/message":
            source = "context"
            if words.startswith(CHECKPOINT_OPENING):
                self._inherit(number, words)
        elif reading.role == "assistant":
            source = "your messages"
            self.words.note_reply()
            self.statements.add(number, words)
        else:
            source = "user messages"
            self.words.add(number, words_of(reading))
        for block in reading.blocks:
            if isinstance(block, ToolCall):
                action, arguments = self.actions.add_call(number, block)
                self.names.add(number, arguments, ARGUMENT, action.subject)
            elif isinstance(block, ToolResult):
                text = text_of(block.blocks)
                self.names.add(number, text, RESULT, self.actions.add_result(block, text))
            elif isinstance(block, Text | Reasoning | Opaque):
                self.names.add(number, block.text, STATED, source, is_call=False)

    def _inherit(self, number: int, checkpoint: str) -> None:
        """A checkpoint that this log did not write is taken apart, so that one never nests in the next."""
        for _, text in _QUOTED.findall(checkpoint):
            self.words.add(number, text, "earlier")
        summary, found, _ = checkpoint.partition("</recap>")
        self.statements.add(number, (summary.partition("<recap>")[2] if found else summary).strip())
