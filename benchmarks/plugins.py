"""The time that each plug-in adds to a model call, beside that framework's own way to shrink a history.

Every contender is called through its framework's hook, on the same growing conversation, with a model that answers at
once. A step adds one tool call and its result; foldlog's time includes logging both and recording the reply's usage.
Contenders take turns, and each figure is a median.

The Agents SDK summarizes only on OpenAI's servers, so its step is set beside its `ToolOutputTrimmer`, and its
compaction beside pydantic-ai-harness. LangChain's summarizer reads only 4,000 tokens of what it drops. No peer keeps
a log. foldlog's compaction is asked for by its `compact` tool, so none of it was drafted ahead.
"""

import asyncio
import gc
import json
import os
import random
import statistics
import sys
import time
from itertools import count

os.environ.update(LANGSMITH_TRACING="false", OPENAI_AGENTS_DISABLE_TRACING="1", PYDANTIC_AI_NO_BANNER="1")

import agents
from agents.extensions import ToolOutputTrimmer
from agents.run_config import CallModelData, ModelInputData
from langchain.agents.middleware import ModelRequest, ModelResponse, SummarizationMiddleware
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from pydantic_ai import RunContext
from pydantic_ai import messages as ai
from pydantic_ai.capabilities import CompactionModelRequest, CompactionRequest, CompactionThreshold
from pydantic_ai.models import ModelRequestContext, ModelRequestParameters
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage, RunUsage
from pydantic_ai_harness.compaction import SummarizingCompaction, estimate_context_tokens

from foldlog.integrations import langchain, openai_agents, pydantic_ai

SIZES = (200, 2_000, 20_000)
STEPS = 31
TASK, SUMMARY = "Find out why the nightly import fails, and fix it.", "Goal: fix the nightly import."
STEP_TOKENS = 250  # about what `work` gives
NEVER = 10**9


def work(number):
    """One step's call id, arguments and result."""
    pick = random.Random(number).randrange
    lines = (
        f"def load_{pick(3000)}(rows):  # the rows are read in order, and row {pick(99)} is kept" for _ in range(10)
    )
    return f"call_{number}", {"path": f"src/importer/part_{pick(500)}.py"}, "\n".join(lines)


class Contender:
    """`call` is one pass through the hook, and returns how many messages would be sent."""

    def __init__(self, size, *, folds=False):
        self.numbers, self.tokens, self.folds = count(), 0, folds
        self.window = (size // 2 + STEPS) * STEP_TOKENS * 2
        self.settings = {"window": self.window, "summarizer": lambda prompt: SUMMARY}
        self.history = [self.opening()]
        for _ in range(size // 2):
            self.grow()

    def grow(self, tool="read"):
        id, arguments, result = work(next(self.numbers))
        self.tokens += STEP_TOKENS
        self.history += self.step(id, tool, arguments if tool == "read" else {}, result)


class LangChainMessages(Contender):
    model = FakeListChatModel(responses=[SUMMARY])

    def opening(self):
        return HumanMessage(TASK)

    def step(self, id, tool, arguments, result):
        calls = [{"name": tool, "args": arguments, "id": id}]
        return [AIMessage("", tool_calls=calls, usage_metadata=self.usage()), ToolMessage(result, tool_call_id=id)]

    def usage(self):
        return {"input_tokens": self.tokens, "output_tokens": 20, "total_tokens": self.tokens + 20}


class LangChainFoldlog(LangChainMessages):
    async def start(self):
        self.hook = langchain.CompactionMiddleware(**self.settings)
        self.reply = AIMessage("")

    async def call(self):
        sent = []
        self.reply.usage_metadata = self.usage()

        def send(request):
            sent.append(len(request.messages))
            return ModelResponse([self.reply])

        self.hook.wrap_model_call(ModelRequest(model=self.model, messages=self.history, tools=self.hook.tools), send)
        return sent[0]


class LangChainOwn(LangChainMessages):
    async def start(self):
        self.hook = SummarizationMiddleware(self.model, trigger=("tokens", NEVER))
        if self.folds:
            self.hook = SummarizationMiddleware(
                self.model, trigger=("tokens", self.hook.token_counter(self.history) + 1)
            )

    async def call(self):
        update = self.hook.before_model({"messages": self.history}, None)
        return len(update["messages"] if update else self.history)


class PydanticMessages(Contender):
    async def summarize(messages, info):
        return ai.ModelResponse([ai.TextPart(SUMMARY)])

    model = FunctionModel(summarize)

    def opening(self):
        self.context = RunContext(deps=None, model=self.model, usage=RunUsage())
        return ai.ModelRequest.user_text_prompt(TASK)

    def step(self, id, tool, arguments, result):
        usage = RequestUsage(input_tokens=self.tokens)
        self.reply = ai.ModelResponse([ai.ToolCallPart(tool, arguments, id)], usage=usage)
        return [self.reply, ai.ModelRequest([ai.ToolReturnPart(tool, result, id)])]

    def request(self):
        parameters = ModelRequestParameters()
        return ModelRequestContext(
            model=self.model, messages=self.history, model_settings=None, model_request_parameters=parameters
        )


class PydanticFoldlog(PydanticMessages):
    async def start(self):
        self.hook = await pydantic_ai.Compaction(**self.settings).for_run(self.context)

    async def call(self):
        request = await self.hook.prepare_model_request(self.context, self.request())
        await self.hook.after_model_request(self.context, request_context=request, response=self.reply)
        return len(request.messages)


class Harness(PydanticMessages):
    """Pydantic AI's threshold asks, and the harness compacts. This class stands in for the run between them."""

    async def start(self):
        self.threshold = CompactionThreshold(tokens=estimate_context_tokens(self.history) + 1 if self.folds else NEVER)
        self.hook = SummarizingCompaction()

    def request_compaction(self, reason, **scope):
        self.reason = reason

    async def call(self):
        self.reason = None
        request = await self.threshold.prepare_model_request(self, self.request())
        if self.reason is None:
            return len(request.messages)
        own = CompactionModelRequest(model=self.model, settings=None, parameters=request.model_request_parameters)
        asked = CompactionRequest(reason=self.reason, messages=request.messages, conversation_request=own)
        return len((await self.hook.compact_history(self.context, asked)).messages)


class AgentsItems(Contender):
    agent = agents.Agent("importer")

    def opening(self):
        return {"role": "user", "content": TASK}

    def step(self, id, tool, arguments, result):
        return [
            {"type": "function_call", "call_id": id, "name": tool, "arguments": json.dumps(arguments)},
            {"type": "function_call_output", "call_id": id, "output": result},
        ]

    def data(self):
        return CallModelData(ModelInputData(self.history, None), self.agent, None)


class AgentsFoldlog(AgentsItems):
    async def start(self):
        self.hook, self.reply = (
            openai_agents.Compaction(**self.settings),
            agents.ModelResponse([], agents.Usage(), None),
        )

    async def call(self):
        self.reply.usage.input_tokens = self.tokens
        sent = await self.hook(self.data())
        await self.hook.on_llm_end(None, self.agent, self.reply)
        return len(sent.input)


class Trimmer(AgentsItems):
    async def start(self):
        self.hook = ToolOutputTrimmer()

    async def call(self):
        return len(self.hook(self.data()).input)


ROWS = (
    ("LangChain", "step", LangChainFoldlog, LangChainOwn, "SummarizationMiddleware"),
    ("LangChain", "compaction", LangChainFoldlog, LangChainOwn, "SummarizationMiddleware"),
    ("Pydantic AI", "step", PydanticFoldlog, Harness, "pydantic-ai-harness"),
    ("Pydantic AI", "compaction", PydanticFoldlog, Harness, "pydantic-ai-harness"),
    ("Agents SDK", "step", AgentsFoldlog, Trimmer, "ToolOutputTrimmer"),
    ("Agents SDK", "compaction", AgentsFoldlog, Harness, "pydantic-ai-harness"),
)


async def live(kinds, size, *, folds):
    contenders = [kind(size, folds=folds) for kind in kinds]
    for contender in contenders:
        await contender.start()
        await contender.call()
    gc.collect()
    return contenders


async def timed(contender):
    contender.grow("compact" if contender.folds else "read")
    began = time.perf_counter()
    sent = await contender.call()
    seconds = time.perf_counter() - began
    if (sent < len(contender.history) // 2) != contender.folds:
        raise RuntimeError(f"{type(contender).__name__} sent {sent} of {len(contender.history)} messages")
    return seconds


async def milliseconds(kinds, size, *, folds):
    rounds = []
    for _ in range((3 if size > 2_000 else 7) if folds else 1):
        contenders = await live(kinds, size, folds=folds)
        rounds += [[await timed(contender) for contender in contenders] for _ in range(1 if folds else STEPS)]
    return [1000 * statistics.median(column) for column in zip(*rounds, strict=True)]


def main(sizes=SIZES) -> None:
    print(f"{'plug-in':13}{'work':12}{'messages':>9}{'foldlog ms':>12}{'peer ms':>10}{'peer/foldlog':>14}  peer")
    for name, job, *kinds, peer in ROWS:
        for size in sizes:
            ours, theirs = asyncio.run(milliseconds(kinds, size, folds=job == "compaction"))
            print(f"{name:13}{job:12}{size:9,}{ours:12.2f}{theirs:10.2f}{theirs / ours:14.2f}  {peer}", flush=True)


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or SIZES)
