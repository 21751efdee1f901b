"""What is particular to the Pydantic AI capability."""

import asyncio
import json
from dataclasses import dataclass
from itertools import count

import pytest
from archive_task import CHECKPOINT, NOTES, RULE, TASK, WINDOW, Model, read, reading, steps, summaries
from fake_provider import Call, FakeProvider, Reply
from frameworks import SYSTEM
from pydantic_ai import Agent, BinaryContent, ModelRetry, RunContext, Tool
from pydantic_ai.capabilities import AbstractCapability, Capability, ModelFallback
from pydantic_ai.messages import (
    CompactionPart,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    TextPart,
    UserPromptPart,
)
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from foldlog import Compactor
from foldlog.integrations.pydantic_ai import Compaction


@pytest.fixture
def provider():
    with FakeProvider(Model(), window=WINDOW) as provider:
        yield provider


def gpt(provider, name="fake", **profile):
    return OpenAIChatModel(name, provider=OpenAIProvider(provider.base_url("chat"), api_key="x"), profile=profile)


def agent_on(provider, *capabilities, tools=(read,), window=WINDOW, **arguments):
    return Agent(
        gpt(provider), tools=tools, capabilities=[Compaction(window, background=False), *capabilities], **arguments
    )


def run(agent, prompt=TASK, history=None):
    return asyncio.run(agent.run(prompt, message_history=history)).all_messages()


def last_sent(provider):
    assert provider.refusals == []
    assert CHECKPOINT in steps(provider)[-1].text
    return steps(provider)[-1].text


class Spy(AbstractCapability):
    async def prepare_model_request(self, ctx, request_context):
        self.sent = request_context.messages
        return request_context


def test_kept_messages_are_the_very_objects(provider):
    provider.script.plan, spy = [*reading(range(7)), *reading([7], 1)], Spy()
    history = run(agent_on(provider, spy))
    assert spy.sent[0].parts[0].content.startswith(CHECKPOINT)
    assert spy.sent[-1] is history[-2] and spy.sent[-2] is history[-3]


def test_system_prompt_parts_outlive_a_fold_wherever_they_stand(provider):
    provider.script.plan = reading(range(7))
    history = [
        ModelRequest([SystemPromptPart(SYSTEM), UserPromptPart("Hello.")]),
        ModelResponse([TextPart("Hello.")]),
        ModelRequest([UserPromptPart(RULE), SystemPromptPart("From now on, count in bushels.")]),
        ModelResponse([TextPart("I will.")]),
    ]
    run(agent_on(provider), history=history)
    text = last_sent(provider)
    assert steps(provider)[-1].messages[0] == {"role": "system", "content": SYSTEM}
    assert RULE in text and "count in bushels" in text.partition("</foldlog-checkpoint>")[2]


EARLIER = "So far the user has asked for totals in bushels."


@pytest.mark.parametrize("opening", [[], [SystemPromptPart(SYSTEM)]], ids=["alone", "after a system prompt"])
@pytest.mark.parametrize("kept", [[], [UserPromptPart(RULE)]], ids=["last", "beside a kept message"])
def test_another_capabilitys_summary_outlives_every_fold(provider, opening, kept):
    provider.script.plan = reading(range(14))
    history = [ModelRequest([*opening, CompactionPart(EARLIER), *kept]), ModelResponse([TextPart("I will.")])]
    run(agent_on(provider), history=history)
    assert len(summaries(provider)) > 1
    assert {step.text.count(EARLIER) for step in steps(provider)} == {1}
    assert EARLIER in last_sent(provider).partition(CHECKPOINT)[0]
    assert all(part.content in last_sent(provider) for part in (*opening, *kept))


def test_another_capabilitys_summary_is_summarized_if_it_is_too_long_to_keep(provider):
    provider.script.plan = reading(range(7))
    long = CompactionPart(EARLIER + " Then the barn was swept." * (WINDOW // 12))
    run(agent_on(provider), history=[ModelRequest([long]), ModelResponse([TextPart("I will.")])])
    assert EARLIER in summaries(provider)[0].text
    assert long.content not in last_sent(provider)


def test_a_clock_in_the_system_prompt_does_not_make_a_new_conversation(provider):
    provider.script.plan, agent, clock = [*reading(range(3), 60), *reading([3], 1)], agent_on(provider), count()
    agent.system_prompt(dynamic=True)(lambda: f"It is minute {next(clock)}.")
    history = run(agent)
    asked = len(summaries(provider))
    run(agent, RULE, history)
    assert "minute 1" in last_sent(provider)
    assert len(summaries(provider)) == asked


def test_state_and_appended_instructions_are_still_in_force_after_a_fold(provider):
    @dataclass
    class Shelf(AbstractCapability):
        def get_state(self, ctx):
            return {"shelf": "the lower shelf" if ctx.run_step > 1 else "the upper shelf"}

    provider.script.plan, agent = reading(range(8)), agent_on(provider, Shelf(id="shelf"))

    @agent.instructions(name="ink", on_change="append")
    def ink(ctx: RunContext) -> str:
        return "Write in green ink." if ctx.run_step > 1 else "Write in black ink."

    history = run(agent)
    assert "instruction-delta" in [part.part_kind for part in history[2].parts]
    outside = last_sent(provider).partition(CHECKPOINT)[0] + last_sent(provider).partition("</foldlog-checkpoint>")[2]
    assert "green ink" in outside and "lower shelf" in outside and "upper shelf" not in outside


def test_a_tool_found_by_search_stays_available_after_a_fold(provider):
    provider.script.plan = [Call("search_tools", {"queries": ["read a page"]}), *reading(range(7))]
    run(agent_on(provider, tools=[Tool(read, defer_loading=True)]))
    last_sent(provider)
    offered = [[tool["function"]["name"] for tool in request.body["tools"]] for request in steps(provider)]
    assert "read" not in offered[0] and "read" in offered[-1]


def test_a_loaded_capability_keeps_its_tools_and_instructions_after_a_fold(provider):
    library = Capability(
        id="library", description="Books.", instructions="Wear gloves.", tools=[read], defer_loading=True
    )
    provider.script.plan = [Call("load_capability", {"id": "library"}), *reading(range(8))]
    history = run(agent_on(provider, library, tools=[]))
    assert "Wear gloves." in last_sent(provider).partition("</foldlog-checkpoint>")[2]
    assert "read" in [tool["function"]["name"] for tool in steps(provider)[-1].body["tools"]]
    assert history[-2].parts[0].outcome == "success"


@dataclass
class Row:
    text: str


def test_structured_results_images_and_retries_are_fitted_and_survive_serialization(provider):
    def scan(what: str):
        """Scan something."""
        if what == "nothing":
            raise ModelRetry("Name something to scan.")
        return [Row(read(1, 2000)), BinaryContent(b"\x89PNG\xff" * 9, media_type="image/png")]

    provider.script.plan = [Call("scan", {"what": "nothing"}), Call("scan", {"what": "all"})]
    agent = agent_on(provider, tools=[scan], window=3 * WINDOW)
    provider.settings.window = 3 * WINDOW
    history = run(agent)
    before = steps(provider)[-1]
    assert "characters left out" in before.text
    run(agent, RULE, ModelMessagesTypeAdapter.validate_json(ModelMessagesTypeAdapter.dump_json(history)))
    assert steps(provider)[-1].messages[: len(before.messages)] == before.messages
    assert provider.refusals == []


def test_requests_that_the_framework_merges_between_runs_are_the_same_conversation(provider):
    agent, history = agent_on(provider, output_type=Row), None
    finish = Call("final_result", {"text": "Done."})
    for plan in ([], [*reading(range(3), 60), *reading([3], 1)], [], []):
        provider.script.plan, asked = [*plan, finish], len(summaries(provider))
        history = run(agent, history=history)
        assert (len(summaries(provider)) > asked) == bool(plan)
    assert NOTES in last_sent(provider)


def test_a_part_redacted_during_the_run_is_gone_from_the_checkpoint(provider):
    def forget(ctx: RunContext) -> str:
        """Forget the PIN."""
        ctx.messages[0].parts[0].content = TASK
        return "Forgotten."

    provider.script.plan = [*reading(range(7)), Call("forget")]
    run(agent_on(provider, tools=[read, forget]), f"{TASK} My PIN is 4417.")
    assert "PIN is 4417" in steps(provider)[-2].text and "PIN is 4417" not in last_sent(provider)


@pytest.mark.parametrize("state", ["deepseek", "gemini"])
def test_other_providers_reasoning_state_is_kept(provider, state):
    setattr(provider.settings, state, True)
    provider.script.plan = reading(range(25), 6)
    model = gpt(provider, openai_chat_thinking_field="reasoning_content", openai_chat_send_back_thinking_parts="field")
    run(Agent(model, tools=[read], capabilities=[Compaction(WINDOW)]))
    last_sent(provider)


def test_a_fallback_model_is_fitted_to_its_own_window(provider):
    script = Model(reading(range(7)))
    provider.script = lambda request: Reply(status=400) if request.model == "large" else script(request)
    provider.settings.windows = {"large": 100_000}
    capabilities = [ModelFallback(gpt(provider, "small", context_window=WINDOW)), Compaction()]
    run(Agent(gpt(provider, "large", context_window=100_000), tools=[read], capabilities=capabilities))
    assert TASK in last_sent(provider)


def test_run_stream_recovers_from_an_overflow_inside_the_stream(provider):
    provider.script.plan, provider.settings.overflow_in_stream = reading(range(9)), True

    async def streamed():
        async with agent_on(provider, window=100_000).run_stream(TASK) as result:
            return "".join([text async for text in result.stream_text(delta=True)])

    assert asyncio.run(streamed()) == "Done."
    assert [refusal.rule for refusal in provider.refusals] == ["overflow"]


def test_the_dialect_reads_what_the_type_adapter_writes(provider):
    provider.script.plan = reading(range(7))
    messages = json.loads(ModelMessagesTypeAdapter.dump_json(run(agent_on(provider))))
    fitted = ModelMessagesTypeAdapter.validate_python(Compactor(WINDOW, dialect="pydantic_ai").fit(messages))
    assert TASK in fitted[0].parts[0].content and fitted[-1].text == "Done."
