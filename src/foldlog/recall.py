"""Searching and reading the originals behind a recall id. There is no index: a search is one pass over the bytes."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from foldlog.content import text_of
from foldlog.errors import RecallError
from foldlog.frames import inert
from foldlog.jsonio import Json, decode
from foldlog.session import Node, Session
from foldlog.stores import Store
from foldlog.stores.records import load_original, record_of
from foldlog.stores.scan import Scan

MAX_HITS, DEFAULT_HITS = 20, 8
MAX_PAGE, DEFAULT_PAGE = 16_000, 4_000
MAX_QUERY = 1_000
_AROUND = 100
_ID = re.compile(r"[0-9a-f]{32}")


class ToolSpec(NamedTuple):
    name: str
    description: str
    schema: Json


def _schema(required: list[str], **properties: tuple[str, str]) -> Json:
    described = {name: {"type": kind, "description": text} for name, (kind, text) in properties.items()}
    return {"type": "object", "properties": described, "required": required, "additionalProperties": False}


_ID_PROPERTY = ("string", "The id given by the checkpoint, or by the note in a shortened message.")
SEARCH = ToolSpec(
    "history_search",
    "Find text in the earlier messages of this conversation that were folded or shortened. The match is literal and "
    "ignores case. Gives message numbers and snippets, best first.",
    _schema(
        ["id", "query"],
        id=_ID_PROPERTY,
        query=("string", "The exact text to find, such as a name, a path or part of an error."),
        limit=("integer", f"How many messages to list, at most {MAX_HITS}."),
    ),
)
READ = ToolSpec(
    "history_read",
    "Read one earlier message of this conversation as it was, a page at a time.",
    _schema(
        ["id"],
        id=_ID_PROPERTY,
        message=("integer", "Its number. Leave it out to read the shortened message whose note gave the id."),
        offset=("integer", "The character to start from."),
        limit=("integer", f"How many characters to read, at most {MAX_PAGE}."),
    ),
)


def is_tool(name: str, tool: ToolSpec) -> bool:
    """MCP clients put the server's name in front."""
    return name == tool.name or (name.endswith(tool.name) and "foldlog" in name)


class Hit(NamedTuple):
    message: int
    role: str
    matches: int
    offset: int  # of the first
    snippet: str


class Page(NamedTuple):
    message: int
    role: str
    text: str
    offset: int
    length: int  # of the whole message

    @property
    def next_offset(self) -> int | None:
        end = self.offset + len(self.text)
        return end if end < self.length else None


class Recall:
    """Over a store, or over one session. An id opens only the messages up to its own."""

    def __init__(self, source: Store | Session) -> None:
        self._source = source

    def history_search(self, id: str, query: str, limit: int = DEFAULT_HITS) -> list[Hit]:
        """The messages with the most matches first, then the newest."""
        return [hit for hit, _ in search(self.originals(id), query, limit)]

    def history_read(self, id: str, message: int | None = None, offset: int = 0, limit: int = DEFAULT_PAGE) -> Page:
        node = self.original(id, message)
        text, start = text_of(node.reading.blocks), _whole("offset", offset, 0)
        page = text[start : start + min(_whole("limit", limit, 1), MAX_PAGE)]
        return Page(node.number, node.reading.role, page, start, len(text))

    def handle(self, name: str, arguments: str | Mapping[str, Any]) -> str:
        """The result of a model's call to either tool. A mistake of the model's comes back as text."""
        tool = next((tool for tool in (SEARCH, READ) if is_tool(name, tool)), None)
        if tool is None:
            raise RecallError(f"{name!r} is not one of foldlog's tools")
        try:
            given = _arguments(tool, arguments)
            if tool is READ:
                return _show_page(self.history_read(**given))
            return "\n".join(map(_show_hit, self.history_search(**given))) or "No earlier message holds that text."
        except RecallError as error:
            return f"Error: {error}"

    def original(self, id: str, message: int | None = None) -> Node:
        """The one with that number, or else the id's own."""
        for record in self.originals(id, "last" if message is None else _whole("message", message, 1)):
            return load_original(record)
        raise RecallError(f"there is no message #{message} under id {id}")

    def originals(self, id: str, which: int | str | None = None) -> Iterable[bytes]:
        """Encoded, the newest first: all of them, the last, or the one with a number."""
        id = id.strip().lower() if isinstance(id, str) else ""
        if not _ID.fullmatch(id):
            raise RecallError("an id is the 32 hexadecimal digits that a checkpoint or a shortened message gives")
        if isinstance(self._source, Session):
            events = [event for event in self._source.events if event.is_original]
            if last := next((event for event in events if event.data["chain"] == id), None):
                number = last.data["number"]
                wanted = range(1, number + 1) if which is None else [number if which == "last" else which]
                return (record_of(event) for event in reversed(events[:number]) if event.data["number"] in wanted)
        elif found := self._source.locate([bytes.fromhex(id)]):
            journal, seq = found[1]
            if which is None:
                return journal.originals_backwards(0, seq + 1)
            if which == "last":
                return journal.records(seq, seq + 1)
            return journal.records(0, seq + 1, "AND e.number = ?", (which,))
        raise RecallError(f"nothing is stored under id {id}")


def search(records: Iterable[bytes], query: str, limit: int = DEFAULT_HITS) -> list[tuple[Hit, Node]]:
    """Search stored originals, given newest first."""
    if not isinstance(query, str) or not 0 < len(query) <= MAX_QUERY:
        raise RecallError(f"query must be text of 1 to {MAX_QUERY} characters")
    scan, found = Scan(query), []
    for node, text in scan.best(records, min(_whole("limit", limit, 1), MAX_HITS)):
        start, end = next(scan.pattern.finditer(text)).span()
        snippet = text[max(0, start - _AROUND) : min(end, start + _AROUND) + _AROUND]
        found.append((Hit(node.number, node.reading.role, len(scan.pattern.findall(text)), start, snippet), node))
    return found


def _whole(name: str, value: Any, minimum: int) -> int:
    if isinstance(value, str) and value.isdecimal() and len(value) < 12:  # models quote numbers
        value = int(value)
    if type(value) is not int or not minimum <= value < 1 << 62:
        raise RecallError(f"{name} must be a whole number, {minimum} or more")
    return value


def _arguments(tool: ToolSpec, arguments: str | Mapping[str, Any]) -> Json:
    try:
        given = decode(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        given = None
    if not isinstance(given, Mapping):
        raise RecallError("the arguments must be a JSON object")
    known = {name: given[name] for name in tool.schema["properties"] if given.get(name) is not None}
    if missing := [name for name in tool.schema["required"] if name not in known]:
        raise RecallError(f"{' and '.join(missing)} must be given")
    return known


def _show_hit(hit: Hit) -> str:
    snippet = inert(" ".join(hit.snippet.split()))
    return f"#{hit.message} ({hit.role}, {hit.matches}×, first at offset {hit.offset}): {snippet}"


def _show_page(page: Page) -> str:
    end = page.offset + len(page.text)
    more = f" Go on with offset {end}." if page.next_offset else ""
    return (
        f"Message #{page.message} ({page.role}), characters {page.offset} to {end} of {page.length}.{more}\n{page.text}"
    )
