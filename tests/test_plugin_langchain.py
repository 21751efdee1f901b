"""What is particular to the LangChain middleware."""

import asyncio
import json

import pytest
from archive_task import CHECKPOINT, NOTES, RULE, TASK, WINDOW, Model, read, reading, steps, summaries
from fake_provider import Call, FakeProvider
from frameworks import CAP
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

from foldlog import Compactor, WindowTooSmallError
from foldlog.integrations.langchain import CompactionMiddleware


@pytest.fixture
def provider():
    with FakeProvider(Model(), window=WINDOW) as provider:
        yield provider


def gpt(provider, **fields):
    return ChatOpenAI(**{"model": "fake", "base_url": provider.base_url("chat"), "api_key": "x", **fields})


def claude(provider, **fields):
    return ChatAnthropic(**{"model": "claude-fake", "base_url": provider.url, "api_key": "x", **fields})


def run(model, messages=TASK, tools=(read,), middleware=None, **arguments):
    """The final state's messages, and those that the model was last given."""
    seen = []
    spy = wrap_model_call(lambda request, handler: seen.append(request.messages) or handler(request))
    agent = create_agent(model, tools, middleware=[middleware or CompactionMiddleware(WINDOW), spy], **arguments)
    return agent.invoke({"messages": messages})["messages"], seen[-1]


def test_kept_messages_are_the_very_objects_and_a_shortened_one_keeps_its_fields(provider):
    artifact = object()

    @tool(response_format="content_and_artifact")
    def dump() -> tuple:
        """Dump it all."""
        return ["Header.", {"type": "text", "text": read(1, 2000)}], artifact

    provider.script.plan = [*reading(range(3)), Call("dump")]
    state, (checkpoint, call, result) = run(gpt(provider), tools=[read, dump])
    assert isinstance(checkpoint, HumanMessage) and checkpoint.text.startswith(CHECKPOINT)
    assert call is state[-3]
    assert isinstance(result, ToolMessage) and (result.id, result.artifact) == (state[-2].id, artifact)
    assert len(result.text) < 4 * WINDOW < len(state[-2].text)


def test_system_messages_in_the_history_outlive_a_fold(provider):
    provider.script.plan = reading(range(7))
    opening, later = SystemMessage("Be brief."), SystemMessage("From now on, count in bushels.")
    _, sent = run(gpt(provider), [opening, HumanMessage("Hello."), AIMessage("Hello."), HumanMessage(TASK), later])
    assert sent[0] is opening and sent[1].text.startswith(CHECKPOINT)
    assert isinstance(sent[2], SystemMessage) and sent[2].text == later.text
    assert provider.refusals == []


def test_a_message_redacted_in_place_is_gone_from_the_checkpoint(provider):
    provider.script.plan, middleware = reading(range(7)), CompactionMiddleware(WINDOW)
    state, _ = run(gpt(provider), f"{TASK} My PIN is 4417.", middleware=middleware)
    assert "PIN is 4417" in steps(provider)[-1].text
    state[0].content = TASK
    run(gpt(provider), [*state, HumanMessage(RULE)], middleware=middleware)
    assert CHECKPOINT in steps(provider)[-1].text and "PIN is 4417" not in steps(provider)[-1].text


def test_fresh_message_ids_do_not_make_a_new_conversation(provider):
    provider.script.plan, middleware = reading(range(7)), CompactionMiddleware(WINDOW, background=False)
    state, _ = run(gpt(provider), middleware=middleware)
    asked = len(summaries(provider))
    run(gpt(provider), [*(old.model_copy(update={"id": None}) for old in state), "Thanks."], middleware=middleware)
    assert len(summaries(provider)) == asked > 0


@pytest.mark.parametrize("version", ["v0", "v1"])
@pytest.mark.parametrize("thinking", [{"type": "adaptive"}, {"type": "enabled", "budget_tokens": 1024}])
def test_claudes_thinking_is_valid_after_a_fold(provider, version, thinking):
    is_manual = thinking["type"] == "enabled"
    provider.settings.manual_thinking, provider.settings.bind_thinking = is_manual, not is_manual
    provider.script.plan = reading(range(22), 6)
    run(claude(provider, output_version=version, thinking=thinking, max_tokens=1100))
    assert NOTES in steps(provider)[-1].text
    assert provider.refusals == []


def test_the_cap_that_chat_anthropic_fills_in_is_not_kept_free(provider):
    model = claude(provider, model="claude-haiku-4-5", timeout=60)
    assert model.max_tokens > WINDOW
    assert run(model)[0][-1].text == "Done."


def test_the_window_comes_from_the_profile_and_another_model_may_summarize(provider):
    provider.script.plan = reading(range(7))
    middleware = CompactionMiddleware(summarizer=gpt(provider, model="small"))
    run(gpt(provider, profile={"max_input_tokens": WINDOW}, max_tokens=CAP), middleware=middleware)
    assert {request.model for request in summaries(provider)} == {"small"}
    assert provider.refusals == []


def test_an_output_schema_is_counted(provider):
    schema = {"title": "Entry", "type": "object", "properties": {}, "description": "Say it again. " * 2000}
    with pytest.raises(WindowTooSmallError):
        run(gpt(provider), response_format=schema)


def test_async_streams_run_side_by_side_and_show_no_summary(provider):
    scripts = {name: Model(reading(range(7))) for name in ("Ashby", "Brindle")}
    provider.script = lambda request: scripts["Ashby" if "Ashby" in request.text else "Brindle"](request)
    agent = create_agent(gpt(provider), [read], middleware=[CompactionMiddleware(WINDOW, tools=False)])

    async def streamed(name):
        events = agent.astream_events({"messages": f"Catalogue the {name} estate."})
        return "".join([e["data"]["chunk"].text async for e in events if e["event"] == "on_chat_model_stream"])

    async def both():
        return await asyncio.gather(*map(streamed, scripts))

    assert asyncio.run(both()) == ["Done.", "Done."]
    assert not any("Ashby" in request.text and "Brindle" in request.text for request in provider.requests)
    assert summaries(provider) and len(steps(provider)[-1].body["tools"]) == 1


def test_the_dialect_reads_what_model_dump_writes(provider):
    provider.script.plan = reading(range(7))
    state, _ = run(claude(provider, max_tokens=CAP, thinking={"type": "adaptive"}))
    fitted = Compactor(WINDOW, dialect="langchain").fit([message.model_dump(mode="json") for message in state])
    assert fitted[0]["type"] == "human" and TASK in fitted[0]["content"]
    assert "Done." in json.dumps(fitted[-1]) and "signature" not in json.dumps(fitted)
