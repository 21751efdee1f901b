"""Reading a request's body, and making a request like it with another."""

from typing import Any

import httpx2

from foldlog import jsonio
from foldlog.errors import InputError
from foldlog.jsonio import Json

# True only of the body that they came with.
_BOUND = ("content-length", "content-encoding", "transfer-encoding", "content-md5", "content-digest", "idempotency-key")


class BodyTooLargeError(InputError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"the request body is larger than {limit} bytes")


def read_body(request: httpx2.Request, limit: int | None) -> Json:
    """`limit` is in bytes, after decompression."""
    if request.headers.get("authorization", "").startswith("AWS4-"):
        raise InputError("the body is signed, so it cannot be changed")
    try:
        body = jsonio.decode(_decompressed(request, limit))
    except InputError:
        raise
    except (ValueError, httpx2.DecodingError):
        raise InputError("the body is not JSON") from None
    if not isinstance(body, dict):
        raise InputError("the body is not a JSON object")
    return body


def with_body(request: httpx2.Request, body: Json | None, url: httpx2.URL | None = None, **extensions: Any) -> Any:
    """Of the request's own type, and with its credentials. With no body it is a GET."""
    headers = [(name, value) for name, value in request.headers.raw if name.decode().lower() not in _BOUND]
    return type(request)(
        "GET" if body is None else "POST",
        url or request.url,
        headers=headers,
        content=None if body is None else jsonio.encode(body),
        extensions={**request.extensions, **extensions},
    )


def _decompressed(request: httpx2.Request, limit: int | None) -> bytes:
    coding = request.headers.get("content-encoding")
    if coding is None:
        return request.read()
    data, stream = bytearray(), httpx2.ByteStream(request.read())
    for piece in httpx2.Response(200, headers={"content-encoding": coding}, stream=stream).iter_bytes():
        data += piece
        if limit is not None and len(data) > limit:
            raise BodyTooLargeError(limit)
    return bytes(data)
