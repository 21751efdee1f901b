"""The compaction seam.

`service` is the interface and the pre-step check; `transaction` and `cuts` serve every backend. `basic` is the
reference backend. `layered` is the default: it sizes with `budgets`, plans with `ladder` and `shorten`, gets its
summary from `drafts`, and writes what the `checkpoint` folder builds. `tool` lets the agent ask.
"""

from foldlog.compaction.basic import BasicCompaction
from foldlog.compaction.layered import LayeredCompaction
from foldlog.compaction.service import CompactContext, CompactionReport, CompactionResult, CompactService

__all__ = [
    "BasicCompaction",
    "CompactContext",
    "CompactService",
    "CompactionReport",
    "CompactionResult",
    "LayeredCompaction",
]
