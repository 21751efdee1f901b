"""Each framework's real agent loop and provider client behind one small interface, so a scenario is written once.

`say` runs one turn and approves whatever pauses it. `restart` makes a new plug-in and agent, and passes the history
through the framework's own serialization. `stored` is all that the framework holds, as text.
"""

import asyncio
import json
import os

os.environ.update(
    LANGSMITH_TRACING="false",
    LANGCHAIN_TRACING_V2="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    PYDANTIC_AI_NO_BANNER="1",
    DO_NOT_TRACK="1",
)

import agents
import anthropic
import openai
import pydantic_ai
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic_ai.messages import ModelMessagesTypeAdapter
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from foldlog.integrations import langchain, openai_agents
from foldlog.integrations import pydantic_ai as capability

SYSTEM = "You are the night-shift archivist."
MODELS = {"chat": "fake", "responses": "fake", "anthropic": "claude-fake"}
CAP = 500
NEEDS_APPROVAL = "deploy"


class Framework:
    """`mode` is "sync", "async" or "stream"."""

    def __init__(self, provider, api, mode, tools, system=SYSTEM, **settings):
        self.url, self.api, self.mode, self.tools, self.system = provider.base_url(api), api, mode, tools, system
        self.reports, self.streamed, self.pauses = [], [], 0
        self.settings = {"on_compaction": self.reports.append, **settings}
        self.runner = asyncio.Runner()
        self.runner.get_loop()  # `run_sync` finds it, and it is closed with the rest
        self.start()

    def close(self):
        self.runner.close()
        self.plugin.compactor.close()

    def restart(self):
        self.plugin.compactor.close()
        self.start()

    def say(self, text):
        answer = self.turn(text)
        while answer is None:
            self.pauses += 1
            self.on_pause()
            answer = self.approve()
        return answer

    def on_pause(self):
        pass

    def openai_client(self):
        return openai.AsyncOpenAI(base_url=self.url, api_key="x", max_retries=0)


class LangChain(Framework):
    saver = None

    def model(self):
        common = {"model": MODELS[self.api], "base_url": self.url, "api_key": "x", "max_retries": 0, "max_tokens": CAP}
        if self.api == "anthropic":
            return ChatAnthropic(**common, thinking={"type": "adaptive"})
        return ChatOpenAI(**common, use_responses_api=self.api == "responses", stream_usage=True)

    def start(self):
        self.saver = self.saver or InMemorySaver()  # it holds only serialized state
        self.plugin = langchain.CompactionMiddleware(**self.settings)
        middleware = [self.plugin]
        if any(tool.__name__ == NEEDS_APPROVAL for tool in self.tools):
            middleware.append(HumanInTheLoopMiddleware({NEEDS_APPROVAL: True}))
        self.agent = create_agent(
            self.model(), self.tools, system_prompt=self.system, middleware=middleware, checkpointer=self.saver
        )
        self.config = {"configurable": {"thread_id": "1"}, "recursion_limit": 10_000}

    def turn(self, text):
        return self.run({"messages": [{"role": "user", "content": text}]})

    def approve(self):
        return self.run(Command(resume={"decisions": [{"type": "approve"}]}))

    def run(self, given):
        if self.mode == "sync":
            self.agent.invoke(given, self.config, durability="exit")
        elif self.mode == "async":
            self.runner.run(self.agent.ainvoke(given, self.config, durability="exit"))
        else:
            for chunk, _ in self.agent.stream(given, self.config, stream_mode="messages", durability="exit"):
                if isinstance(chunk, AIMessage):
                    self.streamed.append(chunk.text)
        state = self.agent.get_state(self.config)
        return None if state.interrupts else state.values["messages"][-1].text

    def stored(self):
        return json.dumps([message.content for message in self.agent.get_state(self.config).values["messages"]])


class PydanticAI(Framework):
    messages = ()

    def model(self):
        if self.api == "anthropic":
            client = anthropic.AsyncAnthropic(base_url=self.url, api_key="x", max_retries=0)
            return AnthropicModel(MODELS[self.api], provider=AnthropicProvider(anthropic_client=client))
        kind = OpenAIChatModel if self.api == "chat" else OpenAIResponsesModel
        profile = {"openai_supports_encrypted_reasoning_content": True, "openai_supports_reasoning": True}
        return kind(MODELS[self.api], provider=OpenAIProvider(openai_client=self.openai_client()), profile=profile)

    def start(self):
        self.messages = ModelMessagesTypeAdapter.validate_json(self.stored())
        self.plugin = capability.Compaction(**self.settings)
        self.agent = pydantic_ai.Agent(
            self.model(),
            system_prompt=self.system,
            tools=[pydantic_ai.Tool(tool, requires_approval=tool.__name__ == NEEDS_APPROVAL) for tool in self.tools],
            output_type=[str, pydantic_ai.DeferredToolRequests],
            model_settings={"max_tokens": CAP, "anthropic_thinking": {"type": "adaptive"}},
            capabilities=[self.plugin],
        )

    def turn(self, text):
        return self.run(user_prompt=text)

    def approve(self):
        approvals = {call.tool_call_id: True for call in self.pending.approvals}
        return self.run(deferred_tool_results=pydantic_ai.DeferredToolResults(approvals=approvals))

    def run(self, **given):
        given |= {"message_history": self.messages, "usage_limits": pydantic_ai.UsageLimits(request_limit=None)}
        if self.mode == "sync":
            result = self.agent.run_sync(**given)
        else:
            handler = self.listen if self.mode == "stream" else None
            result = self.runner.run(self.agent.run(**given, event_stream_handler=handler))
        self.messages, self.pending = result.all_messages(), result.output
        return result.output if isinstance(result.output, str) else None

    async def listen(self, context, events):
        async for event in events:
            if event.event_kind == "part_start" and event.part.part_kind == "text":
                self.streamed.append(event.part.content)
            elif event.event_kind == "part_delta" and event.delta.part_delta_kind == "text":
                self.streamed.append(event.delta.content_delta)

    def stored(self):
        return ModelMessagesTypeAdapter.dump_json(list(self.messages)).decode()


class OpenAIAgents(Framework):
    session = None

    def start(self):
        self.session = self.session or agents.SQLiteSession("1")  # it holds only serialized items
        self.plugin = openai_agents.Compaction(**self.settings)
        tools = [agents.function_tool(tool, needs_approval=tool.__name__ == NEEDS_APPROVAL) for tool in self.tools]
        self.agent = agents.Agent(
            "archivist",
            instructions=self.system,
            model=MODELS[self.api],
            model_settings=agents.ModelSettings(max_tokens=CAP, include_usage=True),
            tools=[*tools, *self.plugin.tools],
        )
        provider = agents.OpenAIProvider(openai_client=self.openai_client(), use_responses=self.api == "responses")
        self.config = agents.RunConfig(model_provider=provider, tracing_disabled=True)

    def close(self):
        super().close()
        self.session.close()

    def turn(self, text):
        return self.run(text)

    def approve(self):
        state = self.runner.run(agents.RunState.from_string(self.agent, self.paused))
        for call in state.get_interruptions():
            state.approve(call)
        return self.run(state)

    def run(self, given):
        options = {"session": self.session, "max_turns": 10_000, **self.plugin.run_options(self.config)}
        if self.mode == "sync":
            result = agents.Runner.run_sync(self.agent, given, **options)
        else:
            run = self.listen if self.mode == "stream" else agents.Runner.run
            result = self.runner.run(run(self.agent, given, **options))
        self.paused = result.interruptions and result.to_state().to_string()
        return None if self.paused else result.final_output

    async def listen(self, *arguments, **options):
        result = agents.Runner.run_streamed(*arguments, **options)
        async for event in result.stream_events():
            if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                self.streamed.append(event.data.delta)
        return result

    def stored(self):
        return json.dumps(self.runner.run(self.session.get_items()))
