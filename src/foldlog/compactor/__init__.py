"""From a caller's flat history to the log, and back.

`compactor` is the public object, and `call` is one use of it. `history` hashes a request's messages on demand; `finder`
matches them to a `view` of a `conversation`, in `live` or in the store, which renders the request. `feedback` learns
from what the provider answered, and `left_behind` passes that and the rewrites on to a fork.
"""

from foldlog.compactor.compactor import TOOLS, Compactor, tool_definitions

__all__ = ["TOOLS", "Compactor", "tool_definitions"]
