"""Pydantic AI: `capability` hooks into each model request, and `mirror` shows its messages to the engine and back."""

from foldlog.integrations.pydantic_ai.capability import Compaction

__all__ = ["Compaction"]
