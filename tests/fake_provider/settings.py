"""Which kind of server is being played."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class Settings:
    window: int = 1_000_000
    windows: dict[str, int] = field(default_factory=dict)  # models whose window differs
    scale: float = 1.0  # multiplies every input count
    overflow: str | None = None  # a key of OVERFLOWS; by default the API's own wording
    overflow_in_stream: bool = False  # a streamed request gets 200, then the error
    truncate: bool = False  # drop the oldest messages and answer 200, as Ollama does
    max_bytes: int = 32_000_000
    gzip: bool = False  # compress replies to model calls, flushing after each stream event

    # Where the window is shown: a field of /v1/models ("max_model_len", "context_length", "max_context_length",
    # "max_input_tokens"), or "llama.cpp" (meta.n_ctx), "props", "ollama" or "lmstudio". None shows it nowhere.
    advertise: str | None = None
    advertised_window: int | None = None  # to advertise one that is not the real one
    models: tuple[str, ...] = ("fake",)  # listed beside those in `windows`; any name is served

    # Chat's cap field: "either"; "openai" refuses max_tokens; "mistral" refuses max_completion_tokens and
    # stream_options; "ollama" ignores max_completion_tokens.
    cap_rule: str = "either"
    hide_cap: bool = False  # Responses says `completed` when capped, as llama.cpp does

    bind_thinking: bool = True  # Anthropic signatures are bound to their prefix
    manual_thinking: bool = False  # under thinking.type "enabled", the running turn must open with thinking
    trust_foreign_state: bool = False  # accept signatures and encrypted content that no fake provider issued
    alternate: bool = False  # a strict chat template: one leading system message, then alternating roles
    deepseek: bool = False  # Chat: reasoning_content is issued and must come back
    gemini: bool = False  # Chat: thought signatures are issued and must come back

    def window_of(self, model):
        return self.windows.get(model, self.window)
