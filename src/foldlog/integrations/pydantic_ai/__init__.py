"""Pydantic AI.

`capability` hooks into each model request, `mirror` shows its messages to the engine and back, and `standing` says
which of their parts outlive a fold.
"""

from foldlog.integrations.pydantic_ai.capability import Compaction

__all__ = ["Compaction"]
