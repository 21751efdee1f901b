"""`foldlog verify`: check a store, and change nothing."""

import typer

from foldlog.cli.store_option import StoreOption, existing_store
from foldlog.cli.terminal import printable
from foldlog.stores import audit


def verify(store: StoreOption = None) -> None:
    """Replay every log, check its rules and report orphaned locks. Exits with 1 on damage."""
    with existing_store(store) as opened:
        problems = 0
        for finding in audit.verify(opened):
            problems += finding.is_damage
            where = "the database" if finding.session is None else f"session {finding.session}"
            print(printable(f"{'DAMAGE' if finding.is_damage else 'note'}: {where}: {finding.text}"))
        print(f"sessions checked: {len(opened.sessions())}; problems: {problems}")
    if problems:
        raise typer.Exit(1)
