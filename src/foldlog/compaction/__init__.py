"""The compaction seam.

`service` is the interface and the pre-step check; `transaction` and `cuts` serve every backend. `basic` is the
reference backend and `layered` the default. `tool` lets the agent ask for a compaction.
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
