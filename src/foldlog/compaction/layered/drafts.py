"""Summaries written ahead of need, outside the lock.

A draft is keyed by the chain hash at its cut, so it serves any history that holds all that its summarizer read.
With a store it is saved there, and a lease lets one worker write it while the others wait for the same text.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

from foldlog import jobs
from foldlog.compaction.service import logger
from foldlog.errors import FoldlogError
from foldlog.session import Session
from foldlog.stores.journal import StoredJournal
from foldlog.summarizers import Summary

FIRST_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 5.0, 300.0
_POLL_SECONDS = 0.05


class Story(NamedTuple):
    """A model's summary of a conversation's first `number` messages."""

    text: str = ""
    number: int = 0
    seq: int = -1  # of the last of them
    usage: tuple[int | None, int | None, int | None] = (None, None, None)


class Goal(NamedTuple):
    """Where a story would end."""

    key: str
    number: int
    seq: int

    def story(self, draft: dict[str, Any]) -> Story:
        return Story(draft["text"], self.number, self.seq, tuple(draft["usage"]))


class Drafter:
    """One conversation's job: there is never more than one, and whoever needs it joins it."""

    def __init__(self, session: Session) -> None:
        self._store = session.journal.store if isinstance(session.journal, StoredJournal) else None
        self.session_id = session.id
        self._job: jobs.Job | None = None
        self._waited_since: float | None = None
        self._failures, self._not_before = 0, 0.0
        self.story = Story()  # the latest finished
        self.pins_read: dict[str, None] = {}  # those that its summarizer may have seen
        self.problem: str | None = None

    @property
    def is_busy(self) -> bool:
        self._collect()
        return self._job is not None

    def _collect(self) -> None:
        if self._job and self._job.future.done():
            future, self._job, self._waited_since = self._job.future, None, None
            error = future.exception()
            if error is None:
                self.story, self.problem, self._failures = future.result(), None, 0
            elif not isinstance(error, jobs.Cancelled):
                self.problem = str(error) if isinstance(error, FoldlogError) else type(error).__name__
                pause = min(FIRST_BACKOFF_SECONDS * 2 ** min(self._failures, 10), MAX_BACKOFF_SECONDS)
                self._failures, self._not_before = self._failures + 1, time.monotonic() + pause
                logger.warning(
                    "no summary for session %s: %s; next try in %.0f s", self.session_id, self.problem, pause
                )

    @property
    def is_resting(self) -> bool:
        return time.monotonic() < self._not_before

    def adopt(self, goals: list[Goal]) -> Goal | None:
        """Take the furthest saved draft for one of these goals. Returns a further one that another worker is on."""
        if self._store is None:
            return None
        keys = [goal.key for goal in goals]
        leased, saved = self._store.leased(keys), self._store.drafts(keys)  # a draft is saved before its lease ends
        under_way = None
        for goal in reversed(goals):
            if goal.key in saved:
                self.story = goal.story(saved[goal.key])
                break
            under_way = under_way or (goal if goal.key in leased else None)
        return under_way

    def start(self, goal: Goal, write: Callable[[], Summary]) -> None:
        session_id = self.session_id
        self._job = jobs.Job(lambda: goal.story(self._obtain(goal.key, session_id, write)))

    def _obtain(self, key: str, session_id: str, write: Callable[[], Summary]) -> dict[str, Any]:
        def draft() -> dict[str, Any]:
            summary = write()
            return {"text": summary.text, "usage": [summary.input_tokens, summary.output_tokens, summary.cached_tokens]}

        store = self._store
        if store is None:
            return draft()
        lease = store.lease(key, session_id)
        try:
            while not lease.acquire():
                jobs.wait(None, _POLL_SECONDS)
            return store.drafts([key]).get(key) or store.save_draft(key, session_id, draft())
        finally:
            lease.release()

    def cancel(self) -> None:
        if self._job:
            self._job.cancel()
            self._collect()

    def wait(self, until: float, patience: float, *, outlive_caller: bool) -> bool:
        """Whether the job ended well. One job gets `patience` seconds in all, however many requests wait for it."""
        if self._job is None:
            return False
        self._waited_since = self._waited_since or time.monotonic()
        try:
            ended = jobs.wait(self._job.future, min(until, self._waited_since + patience) - time.monotonic())
        except BaseException:
            if not outlive_caller:
                self.cancel()
            raise
        if not ended:
            self.problem = f"the summary was not ready within {patience:g} s"
        failures = self._failures
        self._collect()
        return ended and self._failures <= failures
