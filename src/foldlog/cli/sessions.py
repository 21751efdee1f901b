"""`foldlog sessions`: list, show, export, import, delete and prune what a store holds."""

import io
import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from foldlog.cli.store_option import StoreOption, default_store, existing_store
from foldlog.cli.terminal import printable
from foldlog.content import text_of
from foldlog.errors import InputError, SessionError, SettingError
from foldlog.session import Node, Session
from foldlog.stores import SessionInfo, Store, open_store
from foldlog.stores.archive import export_sessions, import_sessions

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_PREVIEW = 100

app = typer.Typer(help="List, show, export, import, delete and prune stored conversations.")


@app.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, store: StoreOption = None) -> None:
    if context.invoked_subcommand is None:
        list_(store)
    elif store != (os.environ.get("FOLDLOG_STORE") or None):  # ignored, it would leave `delete` on another store
        raise SettingError(f"put --store after `{context.invoked_subcommand}`")


@app.command("list")
def list_(store: StoreOption = None) -> None:
    """List sessions, the latest written first."""
    with existing_store(store) as opened:
        _print_table(opened.sessions())


@app.command()
def show(
    id: str,
    originals: Annotated[bool, typer.Option(help="Every message as it came, not what the model now sees.")] = False,
    full: Annotated[bool, typer.Option(help="Whole messages, not a line of each.")] = False,
    store: StoreOption = None,
) -> None:
    """Show a session as the model now sees it."""
    with existing_store(store) as opened:
        find_sessions(opened, [id])
        session = Session(id, journal=opened.journal(id))
        state, nodes = session.state, session.surface.nodes
        print(f"{id}: {state.messages} messages, {len(nodes)} on the surface, {state.length} events")
        if state.chain:
            print(f"recall id: {printable(state.chain)}")
        for node in session.originals(nodes) if originals else nodes:
            text = text_of(node.reading.blocks)
            shown = f"\n{text}\n" if full else f" {' '.join(text[: 10 * _PREVIEW].split())[:_PREVIEW]}"
            print(printable(f"{_label(node)}:{shown}"))


@app.command()
def export(
    ids: Annotated[list[str] | None, typer.Argument(help="Default: every session.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A new file, in place of stdout.")] = None,
    store: StoreOption = None,
) -> None:
    """Write sessions as JSON Lines."""
    with existing_store(store) as opened:
        lines = export_sessions(opened, find_sessions(opened, ids) if ids else opened.sessions())
        if output is None:
            sys.stdout.buffer.writelines(map(_for_terminal, lines) if sys.stdout.isatty() else lines)
            sys.stdout.flush()
            return
        if output.exists():
            raise SettingError(f"{output} exists already")
        with tempfile.TemporaryDirectory(dir=output.parent) as folder:  # half an export must not pass for a backup
            partial = Path(folder, "export")
            partial.touch(0o600)
            with partial.open("wb") as file:
                file.writelines(lines)
            partial.rename(output)


@app.command("import")
def import_(
    file: Annotated[str, typer.Argument(help="What `export` wrote; - for stdin.")], store: StoreOption = None
) -> None:
    """Add exported sessions to a store. Nothing in it is overwritten."""
    with open(sys.stdin.fileno() if file == "-" else file, "rb", closefd=file != "-") as data:
        try:
            text = io.TextIOWrapper(data, json.detect_encoding(data.peek(4)))
            with open_store(store or default_store()) as opened:
                for id, added in import_sessions(opened, text):
                    print(f"{id}: {f'{added} events imported' if added else 'already in the store'}")
        except (InputError, UnicodeError) as error:
            raise InputError(f"{'stdin' if file == '-' else file}: {error}") from None


@app.command()
def delete(ids: list[str], store: StoreOption = None) -> None:
    """Delete sessions for good. A fork keeps the messages that it shares."""
    with existing_store(store) as opened:
        find_sessions(opened, ids)
        ancestors, forks = _relatives(opened.sessions(), ids)
        print(f"deleted {opened.delete(*ids)}")
        if ancestors:
            print(printable(f"the messages from before the fork stay in: {' '.join(ancestors)}"))
        if forks:
            print(printable(f"these forks keep the messages that they shared: {' '.join(forks)}"))


@app.command()
def prune(
    older_than: Annotated[str, typer.Option(help="Time since the last write, such as 30d, 12h or 4w.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List them and delete nothing.")] = False,
    store: StoreOption = None,
) -> None:
    """Delete the sessions that have been idle too long."""
    age = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", older_than)
    if not age:
        raise SettingError(f"--older-than takes a number and one of s, m, h, d, w, such as 30d, not {older_than!r}")
    before = time.time() - float(age[1]) * _SECONDS[age[2]]
    with existing_store(store) as opened:
        if dry_run:
            _print_table([info for info in opened.sessions() if info.updated < before])
        else:
            print(f"deleted {len(opened.prune(before))}")


def find_sessions(store: Store, ids: Sequence[str]) -> list[SessionInfo]:
    known = {info.id: info for info in store.sessions()}
    for id in ids:
        if id not in known:
            raise SessionError(f"{store.database.name} has no session {id!r}")
    return [known[id] for id in dict.fromkeys(ids)]


def _relatives(sessions: list[SessionInfo], ids: list[str]) -> tuple[list[str], list[str]]:
    """The others that these descend from, and those that descend from these. A fork shares more than its parent."""
    ancestors, descendants = set(ids), set(ids)
    parents_first = sorted(sessions, key=lambda info: info.shared)
    for info in parents_first:
        if info.parent in descendants:
            descendants.add(info.id)
    for info in reversed(parents_first):
        if info.parent and info.id in ancestors:
            ancestors.add(info.parent)
    return sorted(ancestors.difference(ids)), sorted(descendants - ancestors)


def _print_table(sessions: list[SessionInfo]) -> None:
    width = max([16, *(len(info.id) for info in sessions)])
    print(f"{'SESSION':<{width}}  {'LAST WRITTEN':<16}  {'EVENTS':>7}  FORK OF")
    for info in sessions:
        written = time.strftime("%Y-%m-%d %H:%M", time.localtime(info.updated))
        print(printable(f"{info.id:<{width}}  {written}  {info.events:>7}  {info.parent or ''}".rstrip()))


def _label(node: Node) -> str:
    if node.is_checkpoint:
        return f"#{node.first_number}-{node.number} checkpoint"
    return f"#{node.number} {node.reading.role}{', shortened' if node.event.replace else ''}"


def _for_terminal(line: bytes) -> bytes:
    return printable(line.decode()).encode()
