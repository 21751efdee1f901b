"""Showing what compaction does to a conversation. Everything here is derived from a session's log.

`replay` makes such a log from a recording, and `stored` takes one from a store. `timeline` walks it into requests and
rewrites, using `items` to weigh each message and `exact` to find what must survive letter for letter. `score` adds a
timeline up at `prices`. `table` words the scores, for the terminal and for `page`, which fills `assets/`.
"""
