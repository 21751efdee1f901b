"""`foldlog search` and `foldlog read`: the originals in a store."""

import re
import sys
from typing import Annotated

import typer

from foldlog.cli.sessions import find_sessions
from foldlog.cli.store_option import StoreOption, existing_store
from foldlog.cli.terminal import printable
from foldlog.content import text_of
from foldlog.errors import RecallError
from foldlog.recall import MAX_HITS, Recall
from foldlog.recall import search as search_originals
from foldlog.session import Session
from foldlog.stores import Store


def search(
    text: Annotated[str, typer.Argument(help="Matched literally, ignoring case.")],
    id: Annotated[str | None, typer.Option(help="Only in this session, or behind this recall id.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=MAX_HITS, help="How many messages to list.")] = MAX_HITS,
    store: StoreOption = None,
) -> None:
    """Find text in the original messages, folded ones too. Exits with 1 if none holds it."""
    with existing_store(store) as opened:
        if id is not None:
            records = Recall(opened).originals(_recall_id(opened, id))
        else:  # each fork's own messages only, so that a shared one is listed once
            records = (
                record
                for info in opened.sessions()
                for record in opened.journal(info.id).originals_backwards(info.shared, info.events)
            )
        found = search_originals(records, text, limit)
        for hit, node in found:
            place = opened.locate([bytes.fromhex(node.recall_id)])
            where = f" of session {place[1].journal.id}" if place else ""
            print(printable(f"{node.recall_id}  #{hit.message}{where} ({hit.role}, {hit.matches}x)"))
            print(printable(f"    {' '.join(hit.snippet.split())}"))
    if not found:
        sys.exit("foldlog: no message holds that text")


def read(
    id: Annotated[str, typer.Argument(help="A recall id, as `search` or a checkpoint gives it, or a session.")],
    message: Annotated[int | None, typer.Option("--message", "-m", help="Its number. Default: the last.")] = None,
    store: StoreOption = None,
) -> None:
    """Print one original message, whole."""
    with existing_store(store) as opened:
        print(printable(text_of(Recall(opened).original(_recall_id(opened, id), message).reading.blocks)))


def _recall_id(store: Store, id: str) -> str:
    journal = store.journal(id)
    if journal.key is None:
        if not re.fullmatch("[0-9a-fA-F]{32}", id.strip()):
            find_sessions(store, [id])
        return id
    if chain := Session(id, journal=journal).state.chain:
        return chain
    raise RecallError(f"session {id} has no messages")
