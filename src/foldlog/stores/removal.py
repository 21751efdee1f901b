"""Deleting a session. What its forks share passes to the fork that shares most; the rest goes."""

from foldlog.stores.database import Transaction

STALE_SECONDS = 86_400
_TABLES = ("foldlog_events", "foldlog_snapshots", "foldlog_chains")


def remove_session(transaction: Transaction, id: str) -> bool:
    for table in ("foldlog_leases", "foldlog_drafts"):  # without its lease, a summary under way is not saved
        transaction.run(f"DELETE FROM {table} WHERE session_id = ?", (id,))
    removed = transaction.run("DELETE FROM foldlog_sessions WHERE id = ? RETURNING key, parent, base", (id,))
    if not removed:
        return False
    key, parent, base = removed[0]
    forks = transaction.run("SELECT key, base FROM foldlog_sessions WHERE parent = ? ORDER BY base DESC", (key,))
    if forks:
        heir, shared = forks[0]
        transaction.run(
            "DELETE FROM foldlog_chains WHERE session = ?"
            " AND hash IN (SELECT hash FROM foldlog_chains WHERE session = ?)",
            (key, heir),
        )
        for table in _TABLES:
            transaction.run(f"UPDATE {table} SET session = ? WHERE session = ? AND seq < ?", (heir, key, shared))
        transaction.run("UPDATE foldlog_sessions SET parent = ?, base = ? WHERE key = ?", (parent, base, heir))
        transaction.run("UPDATE foldlog_sessions SET parent = ? WHERE parent = ?", (heir, key))
    for table in _TABLES:
        transaction.run(f"DELETE FROM {table} WHERE session = ?", (key,))
    return True


def remove_orphaned_drafts(transaction: Transaction) -> None:
    """A worker that loses the race to begin a session leaves its draft under an id that was never saved."""
    transaction.run(
        "DELETE FROM foldlog_drafts WHERE NOT EXISTS (SELECT 1 FROM foldlog_sessions WHERE id = session_id)"
        " AND key NOT IN (SELECT key FROM foldlog_leases)"
    )


def remove_stale(transaction: Transaction, now: str) -> None:
    """A draft can be written again, and a lease this old has no holder."""
    transaction.run(f"DELETE FROM foldlog_leases WHERE expires < {now} - ?", (STALE_SECONDS,))
    transaction.run(f"DELETE FROM foldlog_drafts WHERE created < {now} - ?", (STALE_SECONDS,))
