"""The capability. It changes only what is sent, so `all_messages()` keeps every message."""

import copy
from dataclasses import replace
from typing import Any, Self

from pydantic_ai import RunContext, Tool
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import RetryModelRequest
from pydantic_ai.messages import ModelRequest, ModelResponse
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.settings import ModelSettings
from pydantic_ai.toolsets import FunctionToolset

from foldlog.dialects.pydantic_ai import DIALECT
from foldlog.integrations.plugin import ModelSummarizer, Pins, Plugin, Scope, Step
from foldlog.integrations.pydantic_ai.mirror import Mirror
from foldlog.jsonio import plain
from foldlog.summarizers import Summary, SummaryRequest

_FINISHES: dict[str | None, Any] = {"length": "length", "content_filter": "refused", "error": "refused"}


class Compaction(AbstractCapability[Any]):
    """Takes `Compactor`'s arguments. `summarizer` may also be a `Model`, and by default is the agent's.

    `scope` and `pins` may be functions of the `RunContext`. `tools=False` leaves out the recall and compact tools.
    """

    def __init__(
        self, window: int | None = None, *, scope: Scope = None, pins: Pins = None, tools: bool = True, **settings: Any
    ) -> None:
        super().__init__()
        if isinstance(settings.get("summarizer"), Model):
            settings["summarizer"] = _Summarizer(settings["summarizer"])
        self._plugin = plugin = Plugin(DIALECT.name, window, scope, pins, tools, settings)
        self.compactor = plugin.compactor
        self._toolset = FunctionToolset[Any](
            [Tool.from_schema(plugin.handler(name), name, text, plain(schema)) for name, text, schema in plugin.tools]
        )
        self._mirror = Mirror()
        self._step: Step | None = None

    __eq__, __hash__ = object.__eq__, object.__hash__  # the base compares only its own fields

    def get_toolset(self) -> FunctionToolset[Any]:
        return self._toolset

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        twin = copy.copy(self)
        twin._mirror, twin._step = Mirror(), None
        return twin

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        model, parameters, mirror = request_context.model, request_context.model_request_parameters, self._mirror
        settings: dict[str, Any] = {**(model.settings or {}), **(request_context.model_settings or {})}
        mirror.follow(request_context.messages)
        tools = [
            DIALECT.tool_definition(tool.name, tool.description or "", tool.parameters_json_schema)
            for tool in (*parameters.function_tools, *parameters.output_tools)
            if not tool.defer_loading or tool.name in parameters.revealed_tool_names
        ]
        body = {
            "model": model.model_name,
            "system": "\n".join([*(part.content for part in parameters.instruction_parts or ()), *mirror.system]),
            "tools": tools,
            "response_format": parameters.output_object and parameters.output_object.json_schema,
            "max_tokens": settings.get("max_tokens"),
            "thinking": settings.get("anthropic_thinking"),
            "conversation": settings.get("openai_conversation_id"),  # the server holds the history
            "messages": mirror.entries,
        }
        step = self._plugin.step(body, ctx, _Summarizer(model))
        if self._step and request_context.attempt > 1:
            step.recoveries = self._step.recoveries
        self._step = step
        await step.afit()
        if step.fitted["messages"] == mirror.entries:
            return request_context
        return replace(request_context, messages=mirror.restore(step.fitted["messages"], ctx.run_id))

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        if self._step:
            await self._step.aobserve(response.usage.input_tokens)
        return response

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        if self._step and await self._step.arecover(error):
            raise RetryModelRequest from error  # the next attempt is fitted to what was just learned
        raise error


class _Summarizer(ModelSummarizer[Model]):
    @property
    def name(self) -> str:
        return self.model.model_name

    @property
    def stated_window(self) -> int | None:
        return self.model.context_window

    async def summarize(self, request: SummaryRequest) -> Summary:
        own: Any = self.model.settings or {}
        has_budget = "budget_tokens" in (own.get("anthropic_thinking") or ())  # its cap must stay above that
        settings = None if has_budget else ModelSettings(max_tokens=request.max_tokens)
        reply = await model_request(
            self.model, [ModelRequest.user_text_prompt(request.prompt)], model_settings=settings
        )
        finish: Any = "tool_call" if reply.tool_calls else _FINISHES.get(reply.finish_reason, "stop")
        usage = reply.usage
        return Summary(reply.text or "", finish, usage.input_tokens, usage.output_tokens, usage.cache_read_tokens)
