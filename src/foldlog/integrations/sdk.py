"""`wrap`: compaction inside an OpenAI or Anthropic client."""

from collections.abc import Sequence
from typing import Any, TypeVar

from foldlog.compactor import Compactor
from foldlog.errors import SettingError, require_texts, require_type

ClientT = TypeVar("ClientT")

_SDKS = {"openai", "anthropic"}
_OTHER_WIRES = ("Bedrock", "Vertex")  # they sign the body, or speak another protocol


def wrap(
    client: ClientT,
    compactor: Compactor | None = None,
    *,
    scope: str | None = None,
    pins: Sequence[str] | None = None,
    **settings: Any,
) -> ClientT:
    """A copy of the client, with its settings and connections, whose conversations always fit.

    `settings` are those of `Compactor`. Unless they name a summarizer, the conversation's own model is used.
    """
    from foldlog.exchange import Exchanger
    from foldlog.integrations.sdk_http import compacting

    sdk: Any = client
    kinds = [kind.__name__ for kind in type(client).__mro__ if kind.__module__.partition(".")[0] in _SDKS]
    if not kinds or not hasattr(client, "with_options"):
        raise SettingError(f"wrap takes a client of the OpenAI or Anthropic SDK, not {type(client).__name__}")
    if any(wire in kinds[0] for wire in _OTHER_WIRES):
        raise SettingError(f"wrap cannot rewrite the requests of {kinds[0]}: pass each through Compactor.fit")
    require_type("scope", scope or "", str)
    require_texts("pins", pins or ())
    owned = None
    if compactor is None:
        compactor = owned = Compactor(**settings)
    elif settings:
        raise SettingError(f"give {min(settings)} to the Compactor, or give wrap no Compactor")
    require_type("compactor", compactor, Compactor)
    # The SDKs take an HTTP client publicly, but offer no public way to read the one that they have.
    http_client = compacting(sdk._client, Exchanger(compactor, scope=scope, pins=pins), owned)
    wrapped: ClientT = sdk.with_options(http_client=http_client)
    return wrapped
