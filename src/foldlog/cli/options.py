"""The options that `compact` and `replay` share, and the summarizer that they describe."""

from typing import Annotated

import typer

from foldlog.dialects import WIRE_DIALECTS
from foldlog.errors import SettingError
from foldlog.summarizers import Summarizer
from foldlog.summarizers.http import HTTP_SUMMARIZERS

DEADLINE_SECONDS = 1800  # nobody is waiting but the person who asked for this summary
_DIALECTS = ", ".join(WIRE_DIALECTS)

ModelOption = Annotated[str | None, typer.Option(help="Summarize with this model. Default: no model is called.")]
BaseUrlOption = Annotated[str | None, typer.Option(help="Where that model is served.")]
ApiOption = Annotated[str | None, typer.Option(help=f"The API it speaks: {_DIALECTS}.")]
DialectOption = Annotated[str | None, typer.Option(help=f"The file's format, if not detected: {_DIALECTS}.")]


def summarizer_from(model: str | None, base_url: str | None, api: str | None) -> Summarizer | None:
    if model is None:
        if base_url or api:
            raise SettingError("--base-url and --api need --model")
        return None
    api = api or ("anthropic" if model.startswith("claude") and not base_url else "chat")
    if api not in WIRE_DIALECTS:
        raise SettingError(f"--api must be one of {_DIALECTS}, not {api!r}")
    return HTTP_SUMMARIZERS[api](model=model, base_url=base_url)
