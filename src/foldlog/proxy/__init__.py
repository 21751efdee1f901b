"""The exchange behind an HTTP port, for agents that are not Python. No policy lives here.

`app` is the ASGI application, `guard` says who may use it, `upstream` is the one place it talks to, and `server` runs
it. `launch` points another program at it, and `mcp_server` gives that program the recall tools.
"""

from foldlog.proxy.app import Proxy
from foldlog.proxy.server import listen, run_server, serving

__all__ = ["Proxy", "listen", "run_server", "serving"]
