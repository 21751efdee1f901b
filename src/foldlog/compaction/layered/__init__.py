"""The default backend.

`backend` holds the settings, and `check` decides what one pre-step check does. It sizes the request with `situation`
and `budgets`, plans with `ladder` and `shorten`, gets a summary through `stories` and `drafts`, and has `rewrite` log
what the `checkpoint` folder builds.
"""

from foldlog.compaction.layered.backend import LayeredCompaction

__all__ = ["LayeredCompaction"]
