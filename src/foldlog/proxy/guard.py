"""Keeping web pages out: they can reach a loopback port, directly or under a name of their own."""

import functools
from collections.abc import Collection, Mapping
from ipaddress import ip_address
from urllib.parse import urlsplit


def objection(headers: Mapping[bytes, bytes], allowed_hosts: Collection[str]) -> str | None:
    if b"origin" in headers or headers.get(b"sec-fetch-site", b"none") != b"none":
        return "requests from web pages are refused"
    name = _host_name(headers.get(b"host", b""))
    if not is_loopback(name) and name not in allowed_hosts:
        return "the Host header names neither this machine's loopback nor a host given with --allow-host"
    return None


@functools.lru_cache(64)
def is_loopback(name: str) -> bool:
    try:
        return name == "localhost" or ip_address(name).is_loopback
    except ValueError:
        return False


def _host_name(header: bytes) -> str:
    try:
        return urlsplit(f"//{header.decode()}").hostname or ""
    except ValueError:
        return ""
