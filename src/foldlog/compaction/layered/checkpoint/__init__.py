"""The layered checkpoint.

The `ledger` reads each original once, for `words` (with `said`), `actions`, `names` and `statements`.
`page` shares out the room and puts their parts together.
"""

from foldlog.compaction.layered.checkpoint.ledger import Ledger
from foldlog.compaction.layered.checkpoint.page import Contents, build_checkpoint, pins_section

__all__ = ["Contents", "Ledger", "build_checkpoint", "pins_section"]
