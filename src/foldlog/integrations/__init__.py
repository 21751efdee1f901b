"""Doors for other libraries, with no policy of their own. Each imports its library, so none is imported here.

`sdk` wraps a provider's client. `langchain`, `pydantic_ai` and `openai_agents` plug into those frameworks, and
`plugin` is what they share.
"""
