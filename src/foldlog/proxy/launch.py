"""Pointing a program at proxies that stand in front of the servers it would have used."""

import json
import subprocess
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path

from foldlog.errors import SettingError
from foldlog.proxy.server import LOOPBACK
from foldlog.proxy.upstream import upstream_url

ANTHROPIC_URL = "https://api.anthropic.com"
OPENAI_URL = "https://api.openai.com/v1"
CHATGPT_URL = "https://chatgpt.com/backend-api/codex"
# The SDKs read the first of each pair; LiteLLM, and so aider, the second.
_ANTHROPIC_VARIABLES = ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE")
_OPENAI_VARIABLES = ("OPENAI_BASE_URL", "OPENAI_API_BASE")


def redirected(
    command: list[str], environment: Mapping[str, str], upstream: str | None, start: Callable[[str], str]
) -> tuple[list[str], dict[str, str]]:
    """The command and environment to run. `start` takes a server's origin, and gives that of a proxy for it."""

    def through(base_url: str) -> str:
        url = upstream_url(base_url)
        return start(f"{url.scheme}://{url.netloc.decode()}") + url.raw_path.decode().rstrip("/")

    def current(variables: tuple[str, ...], default: str) -> str:
        return next(filter(None, map(environment.get, variables)), default)

    if upstream and upstream_url(upstream).path == "/":
        upstream = upstream.rstrip("/") + "/v1"
    bypassed = ",".join(filter(None, (current(("no_proxy", "NO_PROXY"), ""), LOOPBACK)))
    changed = {**environment, "no_proxy": bypassed, "NO_PROXY": bypassed}
    program = Path(command[0]).stem
    if program == "codex":
        setting, base_url = _codex_provider(command[0], environment, upstream)
        return [command[0], "-c", f"{setting}={json.dumps(through(base_url))}", *command[1:]], changed

    anthropic = (
        through(upstream).removesuffix("/v1") if upstream else through(current(_ANTHROPIC_VARIABLES, ANTHROPIC_URL))
    )
    changed |= dict.fromkeys(_ANTHROPIC_VARIABLES, anthropic)
    if program == "claude":
        changed.setdefault("DISABLE_AUTO_COMPACT", "1")
    else:
        changed |= dict.fromkeys(_OPENAI_VARIABLES, through(upstream or current(_OPENAI_VARIABLES, OPENAI_URL)))
    return command, changed


def _codex_provider(program: str, environment: Mapping[str, str], upstream: str | None) -> tuple[str, str]:
    """The setting that holds the URL of Codex's provider, and where that provider is."""
    path = Path(environment.get("CODEX_HOME") or Path.home() / ".codex", "config.toml")
    try:
        config = tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}
    except ValueError as error:
        raise SettingError(f"{path}: {error}") from None
    name = config.get("model_provider", "openai")
    if name != "openai":
        if not (base_url := upstream or config.get("model_providers", {}).get(name, {}).get("base_url")):
            raise SettingError(f"{path} gives no base_url for the provider {name!r}: give --upstream")
        return f"model_providers.{name}.base_url", base_url
    if not (base_url := upstream or config.get("openai_base_url")):
        status = subprocess.run([program, "login", "status"], env=environment, capture_output=True, check=False)
        base_url = CHATGPT_URL if b"using ChatGPT" in status.stdout + status.stderr else OPENAI_URL
    return "openai_base_url", base_url
