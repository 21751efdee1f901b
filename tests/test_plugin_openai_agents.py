"""What is particular to the OpenAI Agents SDK's filter."""

import asyncio

import openai
import pytest
from agents import (
    Agent,
    ModelRetrySettings,
    ModelSettings,
    OpenAIResponsesModel,
    RetryDecision,
    RunConfig,
    Runner,
    function_tool,
)
from agents.mcp import MCPServer
from agents.models.chatcmpl_converter import Converter
from agents.run_config import CallModelData, ModelInputData
from archive_task import CHECKPOINT, NOTES, RULE, TASK, WINDOW, Model, read, reading, steps, summaries
from fake_provider import Call, FakeProvider, Reply
from mcp import Tool

from foldlog import WindowTooSmallError
from foldlog.integrations.openai_agents import Compaction


@pytest.fixture
def provider():
    with FakeProvider(Model(), window=WINDOW) as provider:
        yield provider


def gpt(provider, name="fake"):
    return OpenAIResponsesModel(name, openai.AsyncOpenAI(base_url=provider.url + "/v1", api_key="x", max_retries=0))


def agent_on(provider, name="archivist", **fields):
    return Agent(name, model=gpt(provider), tools=[function_tool(read)], **fields)


def untraced(**fields):
    return RunConfig(tracing_disabled=True, **fields)


def run(agent, compaction, **config):
    return asyncio.run(Runner.run(agent, TASK, max_turns=50, **compaction.run_options(untraced(**config))))


def test_the_filter_works_by_itself(provider):
    provider.script.plan, config = reading(range(7)), untraced(call_model_input_filter=Compaction(WINDOW))
    result = asyncio.run(Runner.run(agent_on(provider), TASK, run_config=config))
    assert NOTES in steps(provider)[-1].text and CHECKPOINT not in str(result.to_input_list())
    assert provider.refusals == []


def test_by_itself_it_guesses_no_provider_for_a_models_name_and_hands_back_the_very_items(monkeypatch, provider):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url + "/v1")  # where a guess would lead
    monkeypatch.setenv("OPENAI_API_KEY", "x")
    items = [{"role": role, "content": read(page, 10)} for page in range(20) for role in ("assistant", "user")]
    data = CallModelData(ModelInputData(items, None), Agent("archivist", model="fake"), None)
    sent = asyncio.run(Compaction(WINDOW)(data)).input
    assert sent[0]["content"].startswith(CHECKPOINT) and sent[-1] is items[-1]
    assert provider.requests == []


def test_the_runs_model_summarizes_and_keeps_the_agents_wish_not_to_store(provider):
    provider.script.plan = reading(range(7))
    run(agent_on(provider, model_settings=ModelSettings(store=False)), Compaction(WINDOW), model=gpt(provider, "other"))
    assert {(request.model, request.body["store"]) for request in summaries(provider)} == {("other", False)}
    assert provider.refusals == []


def test_the_configs_own_filter_runs_first(provider):
    def instruct(data):
        return ModelInputData(data.model_data.input, RULE)

    run(agent_on(provider), Compaction(WINDOW), call_model_input_filter=instruct)
    assert provider.requests[0].body["instructions"] == RULE


def test_the_agents_own_retry_policy_keeps_its_count(provider):
    provider.script = Reply(status=500)
    retry = ModelRetrySettings(max_retries=2, policy=lambda context: RetryDecision(retry=True, delay=0))
    with pytest.raises(openai.InternalServerError):
        run(agent_on(provider, model_settings=ModelSettings(retry=retry)), Compaction(WINDOW))
    assert len(provider.requests) == 3


def test_a_handoff_goes_on_from_the_checkpoint(provider):
    provider.script.plan = [*reading(range(7)), Call("transfer_to_clerk"), *reading(range(7, 14))]
    result = run(agent_on(provider, handoffs=[agent_on(provider, "clerk")]), Compaction(WINDOW))
    assert result.last_agent.name == "clerk" and TASK in steps(provider)[-1].text
    assert provider.refusals == []


def test_runs_side_by_side_each_recover_their_own_request(provider):
    scripts = {name: Model(reading(range(9))) for name in ("Ashby", "Brindle")}
    provider.script = lambda request: scripts["Ashby" if "Ashby" in request.text else "Brindle"](request)
    agent, options = agent_on(provider), Compaction(100_000).run_options(untraced())

    async def both():
        return await asyncio.gather(*(Runner.run(agent, f"Catalogue {name}.", **options) for name in scripts))

    assert [len(result.raw_responses) for result in asyncio.run(both())] == [10, 10]
    assert {refusal.rule for refusal in provider.refusals} == {"overflow"}


def test_results_for_a_history_on_the_server_pass_through():
    items = [{"type": "function_call_output", "call_id": "1", "output": read(1, 2000)}]
    data = CallModelData(ModelInputData(items, None), Agent("archivist", model="fake"), None)
    assert asyncio.run(Compaction(WINDOW)(data)).input == items


def test_the_tools_of_an_mcp_server_are_counted(provider):
    class Verbose(MCPServer):
        name = "verbose"
        connect = cleanup = call_tool = list_prompts = get_prompt = None

        async def list_tools(self, run_context=None, agent=None):
            return [Tool(name="say", description="Say it again. " * 2000, input_schema={"type": "object"})]

    with pytest.raises(WindowTooSmallError):
        run(agent_on(provider, mcp_servers=[Verbose()]), Compaction(WINDOW))


def test_claudes_thinking_is_not_replayed_behind_a_fold():
    model, items = "anthropic/claude-fake", [{"role": "user", "content": TASK}]
    origin = {"model": model, "thinking_blocks": [{"type": "thinking", "thinking": "Hm.", "signature": "sealed"}]}
    for page in range(30):
        items += [
            {"type": "reasoning", "id": "__fake_id__", "summary": [], "provider_data": origin},
            {"type": "function_call", "call_id": f"call_{page}", "name": "read", "arguments": "{}"},
            {"type": "function_call_output", "call_id": f"call_{page}", "output": read(page, 8)},
        ]
    data = CallModelData(ModelInputData(items, None), Agent("archivist", model=model), None)
    before, after = (
        str(Converter.items_to_messages(sent, model=model, preserve_thinking_blocks=True))
        for sent in (items, asyncio.run(Compaction(WINDOW)(data)).input)
    )
    assert "sealed" in before and "sealed" not in after and "call_29" in after
