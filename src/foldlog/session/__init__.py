"""The log and its surface. No I/O: a session reaches storage only through the `Journal` it is given.

`events` says what may be logged, `surface` what the model sees, `pairing` where it may be cut,
`state` holds the rules, `log` writes by them, `snapshots` spare an open the replay, and `layout` puts the surface in
the order in which it is sent.
"""

from foldlog.session.events import Event
from foldlog.session.log import Session
from foldlog.session.surface import Family, Node, Surface

__all__ = ["Event", "Family", "Node", "Session", "Surface"]
