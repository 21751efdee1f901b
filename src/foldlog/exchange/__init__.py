"""One model call over HTTP: fit the request, send it, read its usage, and recover from an overflow.

Written once, for `wrap` and the proxy. `exchanger` is the loop and `routes` says which requests enter it. A `line` is
the caller's way to the provider, sync or async; a `relay` reads a reply while passing it on; `own_model` summarizes
with the conversation's model and credentials; `bodies` reads and replaces what a request carries.
"""

from foldlog.exchange.bodies import BodyTooLargeError
from foldlog.exchange.exchanger import Exchanger
from foldlog.exchange.line import BlockingLine, Line, finish
from foldlog.exchange.relay import Relay

__all__ = ["BlockingLine", "BodyTooLargeError", "Exchanger", "Line", "Relay", "finish"]
