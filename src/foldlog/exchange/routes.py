"""Which requests hold a conversation. Paths are matched by their end, since gateways put their own in front."""

from typing import NamedTuple

import httpx2

from foldlog.dialects.replies import Api


class Route(NamedTuple):
    api: Api
    root: str  # the path under which the API's endpoints lie
    only_counts: bool


_ENDPOINTS: dict[str, Api] = {"/chat/completions": "chat", "/responses": "responses", "/messages": "anthropic"}
_COUNTERS = ("/count_tokens", "/input_tokens")


def route_of(request: httpx2.Request) -> Route | None:
    if request.method != "POST":
        return None
    path = request.url.path.rstrip("/")
    if only_counts := path.endswith(_COUNTERS):
        path = path.rpartition("/")[0]
    for ending, api in _ENDPOINTS.items():
        root = path.removesuffix(ending)
        if root != path and (api != "anthropic" or root.endswith("/v1")):  # OpenAI's threads have /messages too
            return Route(api, root, only_counts)
    return None
