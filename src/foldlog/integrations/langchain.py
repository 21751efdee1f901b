"""LangChain: middleware around the model call. The graph's state keeps every message."""

from collections.abc import Awaitable, Callable, Sequence
from itertools import takewhile
from operator import is_
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.agents.structured_output import ToolStrategy
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage, messages_from_dict
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.constants import TAG_NOSTREAM

from foldlog.dialects.langchain import DIALECT
from foldlog.integrations.plugin import ModelSummarizer, Pins, Plugin, Scope, Step, sources
from foldlog.jsonio import Json, plain
from foldlog.summarizers import Summary, SummaryRequest

__all__ = ["CompactionMiddleware"]

# Each provider's package has its own name for these.
_NAME_FIELDS = ("model_name", "model", "model_id")
_CAP_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict")
_FINISH_FIELDS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_CUT_OFF = {"length", "max_tokens", "model_length", "model_context_window_exceeded", "incomplete"}
_REFUSED = {"refusal", "content_filter", "safety"}

_TYPES = {"assistant": "ai", "developer": "system", "system": "system"}  # by a `ChatMessage`'s role
_SUMMARY_CONFIG = RunnableConfig(run_name="foldlog summary", tags=[TAG_NOSTREAM])


class CompactionMiddleware(AgentMiddleware[Any, Any, Any]):
    """Takes `Compactor`'s arguments. `summarizer` may also be a chat model, and by default is the agent's.

    `scope` and `pins` may be functions of the `ModelRequest`. `tools=False` leaves out the recall and compact tools.
    """

    def __init__(
        self, window: int | None = None, *, scope: Scope = None, pins: Pins = None, tools: bool = True, **settings: Any
    ) -> None:
        if isinstance(settings.get("summarizer"), BaseChatModel):
            settings["summarizer"] = _Summarizer(settings["summarizer"])
        self._plugin = plugin = Plugin(DIALECT.name, window, scope, pins, tools, settings)
        self.compactor = plugin.compactor
        self.tools = [
            StructuredTool(name=name, description=description, args_schema=plain(schema), func=plugin.handler(name))
            for name, description, schema in plugin.tools
        ]
        self._latest_tools: tuple[list[Any], list[Any]] = [], []

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        step = self._step(request, _Summarizer(request.model))
        step.fit()
        while True:
            try:
                response = handler(_fitted(request, step))
            except Exception as error:
                if not step.recover(error):
                    raise
            else:
                step.observe(_input_tokens(response))
                return response

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        step = self._step(request, _AsyncSummarizer(request.model))
        await step.afit()
        while True:
            try:
                response = await handler(_fitted(request, step))
            except Exception as error:
                if not await step.arecover(error):
                    raise
            else:
                await step.aobserve(_input_tokens(response))
                return response

    def _step(self, request: ModelRequest[Any], summarizer: "_Summarizer") -> Step:
        model, settings = request.model, request.model_settings
        messages = _as_json(request.messages)
        leading = sum(1 for _ in takewhile(lambda message: message["type"] == "system", messages))
        system = [request.system_message, *request.messages[:leading]]
        cap = _field(model, _CAP_FIELDS, settings)
        body = {
            "model": summarizer.name,
            "system": "\n".join(message.text for message in system if message),
            "tools": self._definitions(request),
            # ChatAnthropic fills in the most that the model can write, which is no wish to keep that much free.
            "max_tokens": None if cap == _profile(model).get("max_output_tokens") else cap,
            "thinking": _field(model, ("thinking",), settings),
            "conversation": _field(model, ("use_previous_response_id", "conversation"), settings),  # on the server
            "messages": messages[leading:],
        }
        return self._plugin.step(body, request, summarizer)

    def _definitions(self, request: ModelRequest[Any]) -> list[Any]:
        """Making a tool's schema is slow, and most calls bring the tools of the one before."""
        given, (latest, definitions) = [*request.tools, request.response_format], self._latest_tools
        if len(given) != len(latest) or not all(map(is_, given, latest)):
            definitions = [tool if isinstance(tool, dict) else convert_to_openai_tool(tool) for tool in request.tools]
            output: Any = request.response_format
            if output:
                strategy = ToolStrategy(getattr(output, "schema", output))
                definitions += [spec.json_schema for spec in strategy.schema_specs]
            self._latest_tools = given, definitions
        return definitions


def _as_json(messages: Sequence[AnyMessage]) -> list[Json]:
    """What the model reads of each, without the ids and metadata that change from run to run.

    Nothing is copied, so this is cheap at every step and shows a message that was changed in place.
    """
    return [_READERS.get(fields["type"], _other)(fields) for fields in map(vars, messages)]


def _said(fields: Json) -> Json:
    return {"type": fields["type"], "content": fields["content"]}


def _result(fields: Json) -> Json:
    return {
        "type": "tool",
        "content": fields["content"],
        "tool_call_id": fields["tool_call_id"],
        "status": fields["status"],
    }


def _reply(fields: Json) -> Json:
    data = {"type": "ai", "content": fields["content"], "tool_calls": fields["tool_calls"]}
    if fields["invalid_tool_calls"]:
        data["invalid_tool_calls"] = fields["invalid_tool_calls"]
    if "reasoning_content" in fields["additional_kwargs"]:
        data["additional_kwargs"] = {"reasoning_content": fields["additional_kwargs"]["reasoning_content"]}
    if type(fields["content"]) is list:  # whose blocks these are
        about = fields["response_metadata"]
        data["response_metadata"] = {
            "model_provider": about.get("model_provider"),
            "model_name": about.get("model_name"),
        }
    return data


def _other(fields: Json) -> Json:
    """`ChatMessage`, `FunctionMessage` and the remaining chunks."""
    role = str(fields.get("role", fields["type"])).removesuffix("MessageChunk").lower()
    if role in ("function", "tool"):
        return {"type": "tool", "content": fields["content"], "tool_call_id": fields["name"] or ""}
    return {"type": _TYPES.get(role, "human"), "content": fields["content"]}


_READERS = {
    "human": _said,
    "system": _said,
    "ai": _reply,
    "tool": _result,
    "AIMessageChunk": _reply,
    "ToolMessageChunk": _result,
}


def _fitted(request: ModelRequest[Any], step: Step) -> ModelRequest[Any]:
    given, fitted = step.request["messages"], step.fitted["messages"]
    if fitted == given:
        return request
    leading = len(request.messages) - len(given)
    messages: list[Any] = request.messages[:leading]
    for data, index in zip(fitted, sources(given, fitted, DIALECT), strict=True):
        if index is None:
            messages += messages_from_dict([{"type": data["type"], "data": data}])
        else:
            own = request.messages[leading + index]
            messages.append(own if data is given[index] else own.model_copy(update={"content": data["content"]}))
    return request.override(messages=messages)


def _input_tokens(response: ModelResponse[Any]) -> int | None:
    usage = getattr(response.result[0], "usage_metadata", None) if response.result else None
    return usage["input_tokens"] if usage else None


def _field(model: Any, names: Sequence[str], settings: Json) -> Any:
    """A setting of the call, else one bound to the model, else the model's own."""
    fields = vars(model)
    for holder in (settings, fields.get("kwargs") or {}, vars(fields.get("bound", model))):
        for name in names:
            if holder.get(name):
                return holder[name]
    return None


def _profile(model: Any) -> Json:
    return _field(model, ("profile",), {}) or {}


class _Summarizer(ModelSummarizer[BaseChatModel]):
    @property
    def name(self) -> str:
        return str(_field(self.model, _NAME_FIELDS, {}) or type(self.model).__name__)

    @property
    def stated_window(self) -> int | None:
        return _profile(self.model).get("max_input_tokens")

    def summarize(self, request: SummaryRequest) -> Summary | Awaitable[Summary]:
        return _summary(self._capped(request).invoke(request.prompt, _SUMMARY_CONFIG))

    def _capped(self, request: SummaryRequest) -> BaseChatModel:
        """A cap chosen for the agent's replies may be too small. One that holds a thinking budget must stay."""
        fields = vars(self.model)
        if "budget_tokens" in (fields.get("thinking") or ()):
            return self.model
        return self.model.model_copy(update={name: request.max_tokens for name in _CAP_FIELDS if name in fields})


class _AsyncSummarizer(_Summarizer):
    async def summarize(self, request: SummaryRequest) -> Summary:
        return _summary(await self._capped(request).ainvoke(request.prompt, _SUMMARY_CONFIG))


def _summary(reply: AIMessage) -> Summary:
    reasons = {str(reply.response_metadata.get(field)).lower() for field in _FINISH_FIELDS}
    is_refused = reasons & _REFUSED or reply.additional_kwargs.get("refusal")
    usage: Any = reply.usage_metadata or {}
    return Summary(
        str(reply.text),
        "tool_call" if reply.tool_calls else "refused" if is_refused else "length" if reasons & _CUT_OFF else "stop",
        usage.get("input_tokens"),
        usage.get("output_tokens"),
        usage.get("input_token_details", {}).get("cache_read"),
    )
