"""HTTP/1.1 on loopback, a thread for each connection."""

import json
import selectors
import socket
import threading
import zlib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import httpx2

from . import catalog
from .refusals import Refused, envelope
from .script import Reply, Request

_COUNTERS = {"/v1/messages/count_tokens": "anthropic", "/v1/responses/input_tokens": "responses"}


class Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, provider, apis):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.provider, self.apis = provider, apis
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.connections = set()
        self._stopping = False
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def server_bind(self):
        self.socket.bind(self.server_address)  # the base class also makes a DNS lookup
        self.server_address = self.socket.getsockname()
        self.server_port = self.server_address[1]

    def _accept(self):
        while not self._stopping:
            self.handle_request()

    def stop(self):
        self._stopping = True
        with suppress(OSError):
            socket.create_connection(self.server_address).close()  # wakes the accepting thread
        self._thread.join()
        self.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(ConnectionError):
            super().handle()
        self.server.connections.discard(self.connection)

    def log_message(self, *args):
        pass

    def do_HEAD(self):
        self._begin(200, {"content-length": 0})

    def do_GET(self):
        self.server.provider.lookups.append((self.path, self._headers()))
        page = catalog.page(unquote(urlsplit(self.path).path), self.server.provider.settings)
        self._send_json(200 if page else 404, page or envelope("chat", "Not found", 404))

    def do_POST(self):
        raw, path, provider = self._read_body(), urlsplit(self.path).path, self.server.provider
        api = self.server.apis.get(path) or _COUNTERS.get(path)
        if api is None:
            return self._send_json(404, envelope("chat", "Not found", 404))
        try:
            coding = {"content-encoding": self.headers.get("content-encoding", "identity")}
            body = {**json.loads(httpx2.Response(200, headers=coding, content=raw).content)}
        except (ValueError, TypeError, httpx2.DecodingError):
            return self._send_json(400, envelope(api, "The request body is not valid JSON."))
        if path in _COUNTERS:
            return self._send_json(200, {"input_tokens": provider.count(api, body)})
        request = Request(api, body, self._headers(), self.path, raw)
        try:
            reply, whole = provider.respond(request)
        except Refused as refused:
            in_stream = refused.rule == "overflow" and request.stream and provider.settings.overflow_in_stream
            reply, whole = Reply(status=200 if in_stream else refused.status_code, error=refused.body), None
        try:
            return self._reply(request, reply, whole)
        except ConnectionError:
            request.hung_up.set()
            raise

    def _reply(self, request, reply, whole):
        self._wait(reply.delay)
        packer = zlib.compressobj(wbits=31) if self.server.provider.settings.gzip else None
        headers = {**reply.headers, "content-encoding": "gzip"} if packer else reply.headers

        def packed(data, is_last):
            return (
                packer.compress(data) + packer.flush(zlib.Z_FINISH if is_last else zlib.Z_SYNC_FLUSH)
                if packer
                else data
            )

        if reply.status != 200 or not request.stream:
            data = packed(json.dumps(whole or reply.error).encode(), True)
            request.sent += data[: len(data) // 2] if reply.die else data
            self._begin(reply.status, {"content-type": "application/json", "content-length": len(data), **headers})
            self.wfile.write(request.sent)
            self.close_connection |= bool(reply.die)
            return
        events = self.server.provider.events(request, reply, whole)
        self._begin(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked", **headers})
        for number, event in enumerate(events[: len(events) // 2] if reply.die else events, 1):
            frame = packed(_frame(event), number == len(events))
            request.sent += frame
            self.wfile.write(b"%x\r\n%s\r\n" % (len(frame), frame))
            self._wait(reply.event_delay)
        if reply.die is True:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def _wait(self, seconds):
        if seconds:
            with selectors.DefaultSelector() as selector:
                selector.register(self.connection, selectors.EVENT_READ)
                if selector.select(seconds):  # mid-reply, the only thing to read is the client's goodbye
                    raise ConnectionResetError

    def _headers(self):
        return {name.lower(): ", ".join(self.headers.get_all(name)) for name in self.headers}

    def _read_body(self):
        if "transfer-encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        chunks = []
        while size := int(self.rfile.readline().strip() or b"0", 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _send_json(self, status, body):
        data = json.dumps(body).encode()
        self._begin(status, {"content-type": "application/json", "content-length": len(data)})
        self.wfile.write(data)


def _frame(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n".encode("utf-8", "backslashreplace")
