"""The OpenAI Agents SDK: a filter on the model's input. Sessions and `to_input_list()` keep every item.

The SDK tells a filter nothing of the run's model, of usage or of errors. So `run_options` adds the hook and the retry
policy that hear of those, and they find the filter's call through a context variable.
"""

import inspect
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from agents import (
    Agent,
    AgentOutputSchema,
    AgentOutputSchemaBase,
    FunctionTool,
    Handoff,
    ItemHelpers,
    Model,
    ModelResponse,
    ModelRetrySettings,
    ModelSettings,
    ModelTracing,
    RetryDecision,
    RetryPolicyContext,
    RunConfig,
    RunContextWrapper,
    RunHooks,
    handoff,
)
from agents.run_config import CallModelData, ModelInputData

from foldlog import jobs
from foldlog.dialects.responses import DIALECT
from foldlog.integrations.plugin import ModelSummarizer, Pins, Plugin, Scope, Step
from foldlog.jsonio import Json, plain
from foldlog.summarizers import Summary, SummaryRequest

__all__ = ["Compaction"]

_ANY_NUMBER = 1000  # of retries: `_retry` keeps the count, for itself and for the user's policy


class _Call(NamedTuple):
    step: Step
    agent: Agent[Any]
    sent: ModelInputData
    retry: ModelRetrySettings | None  # the user's own


_call: ContextVar[_Call | None] = ContextVar("foldlog_call", default=None)


class Compaction(RunHooks[Any]):
    """Takes `Compactor`'s arguments. `summarizer` may also be a `Model`, and by default is the agent's.

    `scope` and `pins` may be functions of the `CallModelData`. Give the agent `tools`, and the runner `run_options()`.
    """

    def __init__(self, window: int | None = None, *, scope: Scope = None, pins: Pins = None, **settings: Any) -> None:
        if isinstance(settings.get("summarizer"), Model):
            settings["summarizer"] = _Summarizer(settings["summarizer"])
        self._plugin = plugin = Plugin(DIALECT.name, window, scope, pins, True, settings)
        self.compactor = plugin.compactor
        self.tools = [
            FunctionTool(name, description, plain(schema), partial(self._answer, name), strict_json_schema=False)
            for name, description, schema in plugin.tools
        ]

    def run_options(self, run_config: RunConfig | None = None) -> dict[str, Any]:
        """`run_config` and `hooks` for any of `Runner`'s methods. A filter in the given config runs first."""
        given = run_config or RunConfig()
        retry = ModelRetrySettings(max_retries=_ANY_NUMBER, policy=_retry)
        config = replace(
            given,
            call_model_input_filter=partial(self, config=given),
            model_settings=(given.model_settings or ModelSettings()).resolve(ModelSettings(retry=retry)),
        )
        return {"run_config": config, "hooks": self}

    async def __call__(self, data: CallModelData[Any], *, config: RunConfig | None = None) -> ModelInputData:
        """The `call_model_input_filter`."""
        agent, given = data.agent, data.model_data
        if config and config.call_model_input_filter:
            given = await _result_of(config.call_model_input_filter(data))
        settings = agent.model_settings.resolve(config.model_settings if config else None)
        selection = (config and config.model) or agent.model
        # Without the config, a name could resolve to a provider that this conversation was never meant for.
        model = selection if isinstance(selection, Model) else config and config.model_provider.get_model(selection)
        summarizer = _Summarizer(model, settings) if model else None
        body = {
            "model": (summarizer and summarizer.name) or (selection if isinstance(selection, str) else None),
            "instructions": given.instructions,
            "tools": await _definitions(agent, data.context),
            "max_output_tokens": settings.max_tokens,
            "conversation": _answers_the_server(given.input),
            "input": given.input,
        }
        step = self._plugin.step(body, data, summarizer)
        await step.afit()
        sent = ModelInputData(step.fitted["input"], given.instructions)
        _call.set(_Call(step, agent, sent, settings.retry))
        return sent

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        if (call := _call.get()) and call.agent is agent:
            attempts = response.usage.request_usage_entries  # after a retry, the total covers them all
            await call.step.aobserve((attempts[-1] if attempts else response.usage).input_tokens)

    async def _answer(self, name: str, context: object, arguments: str) -> str:
        return await jobs.off_loop(lambda: self.compactor.handle_tool(name, arguments))


async def _retry(context: RetryPolicyContext) -> bool | RetryDecision:
    call = _call.get()
    if call is None:
        return False
    if not context.stateful_request and await call.step.arecover(context.error):
        call.sent.input = call.step.fitted["input"]  # the runner reads it again for each attempt
        return RetryDecision(retry=True, delay=0)
    attempt, allowed = context.attempt - call.step.recoveries, (call.retry and call.retry.max_retries) or 0
    if not (call.retry and call.retry.policy) or attempt > allowed:
        return False
    decision: bool | RetryDecision = await _result_of(
        call.retry.policy(replace(context, attempt=attempt, max_retries=allowed))
    )
    return decision


async def _result_of(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _answers_the_server(items: list[Any]) -> bool:
    """A history that opens with a result is only the newest part of one that the server holds."""
    return bool(items) and isinstance(items[0], Mapping) and str(items[0].get("type")).endswith("_output")


async def _definitions(agent: Agent[Any], context: Any) -> list[Json]:
    served = await agent.get_mcp_tools(RunContextWrapper(context)) if agent.mcp_servers else []
    definitions = [
        DIALECT.tool_definition(tool.name, tool.description, tool.params_json_schema)
        if isinstance(tool, FunctionTool)
        else {"name": tool.name}
        for tool in (*served, *agent.tools)
        if getattr(tool, "is_enabled", True) and not getattr(tool, "defer_loading", False)
    ]
    for target in agent.handoffs:
        way = target if isinstance(target, Handoff) else handoff(target)
        definitions.append(DIALECT.tool_definition(way.tool_name, way.tool_description, way.input_json_schema))
    if (output := agent.output_type) not in (None, str):
        schema = output if isinstance(output, AgentOutputSchemaBase) else AgentOutputSchema(output)
        if not schema.is_plain_text():
            definitions.append(schema.json_schema())
    return definitions


class _Summarizer(ModelSummarizer[Model]):
    def __init__(self, model: Model, settings: ModelSettings | None = None) -> None:
        super().__init__(model)
        self._agents = settings or ModelSettings()

    @property
    def name(self) -> str | None:
        name = getattr(self.model, "model", None)
        return name if isinstance(name, str) else None

    async def summarize(self, request: SummaryRequest) -> Summary:
        # Of the agent's settings, those that say how the provider is reached and what it may keep.
        names = ("store", "prompt_cache_retention", "extra_headers", "extra_query", "extra_body", "extra_args")
        settings = ModelSettings(max_tokens=request.max_tokens, **{name: getattr(self._agents, name) for name in names})
        unset: dict[str, Any] = dict.fromkeys(("previous_response_id", "conversation_id", "prompt"))
        reply = await self.model.get_response(
            None, request.prompt, settings, [], None, [], ModelTracing.DISABLED, **unset
        )
        usage = reply.usage
        return Summary(
            "".join(ItemHelpers.extract_text(item) or "" for item in reply.output),
            "length" if usage.output_tokens >= request.max_tokens else "stop",  # the SDK passes on no finish reason
            usage.input_tokens,
            usage.output_tokens,
            usage.input_tokens_details.cached_tokens,
        )
