"""Deleting a session. What its forks share passes to the fork that shares most; the rest goes."""

from foldlog.stores.database import Transaction

_TABLES = ("foldlog_events", "foldlog_snapshots", "foldlog_chains")


def remove_session(transaction: Transaction, id: str) -> bool:
    transaction.run("DELETE FROM foldlog_drafts WHERE session_id = ?", (id,))
    removed = transaction.run("DELETE FROM foldlog_sessions WHERE id = ? RETURNING key, parent, base", (id,))
    if not removed:
        return False
    key, parent, base = removed[0]
    forks = transaction.run("SELECT key, base FROM foldlog_sessions WHERE parent = ? ORDER BY base DESC", (key,))
    if parent is not None:  # links that this session took over, to events that it only inherited
        transaction.run("UPDATE foldlog_chains SET session = ? WHERE session = ? AND seq < ?", (parent, key, base))
    if forks:
        heir, shared = forks[0]
        for table in _TABLES:
            transaction.run(f"UPDATE {table} SET session = ? WHERE session = ? AND seq < ?", (heir, key, shared))
        transaction.run("UPDATE foldlog_sessions SET parent = ?, base = ? WHERE key = ?", (parent, base, heir))
        transaction.run("UPDATE foldlog_sessions SET parent = ? WHERE parent = ?", (heir, key))
    for table in _TABLES:
        transaction.run(f"DELETE FROM {table} WHERE session = ?", (key,))
    return True
