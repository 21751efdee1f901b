"""Setting a summarizer to work on the head of the surface."""

from foldlog.compaction.layered.drafts import Drafter, Goal, Story
from foldlog.compaction.layered.situation import Situation, pins_in
from foldlog.dialects.identity import digest
from foldlog.jsonio import encode
from foldlog.session import Node
from foldlog.summarizers import Summary, prompts
from foldlog.summarizers.writer import USABLE, Prefix, Writer

SUMMARY_CAP = 8192  # the generation cap, reasoning included
CALL_TIMEOUT_SECONDS = 300
_WORDS_PER_TOKEN = 0.6


def goal_at(now: Situation, first: Node, last: Node, focus: str | None) -> Goal:
    """Its key covers all that the summarizer is told."""
    told = [first.first_number, last.recall_id, now.pins, now.backend.instructions, focus]
    return Goal(digest(encode(told)).hex(), last.number, last.last.seq)


def known_story(now: Situation, drafter: Drafter, nodes: list[Node]) -> Story:
    """The furthest summary that there is of the start of these nodes."""
    stories = [Story(*nodes[0].event.data.get("checkpoint", {}).get("story", ())), drafter.story]
    story = max((story for story in stories if story.number <= nodes[-1].number), key=lambda story: story.number)
    for pin in (*pins_in(nodes[0]), *drafter.pins_read):
        if pin not in now.pins:  # the model may have read it, and it is not this caller's
            story = story._replace(text=story.text.replace(pin, ""))
    return story


def start_draft(now: Situation, drafter: Drafter, nodes: list[Node], focus: str | None) -> None:
    """Gathers all that the job needs first, because the session is not safe from its thread."""
    backend, summarizer, ledger = now.backend, now.summarizer, now.memo.ledger
    assert summarizer is not None
    earlier = known_story(now, drafter, nodes)
    now.memo.reach = max(now.memo.reach, nodes[-1].last.seq)
    unread = now.session.originals(nodes, earlier.seq)
    words = max(40, int(now.budgets.shares.summary * _WORDS_PER_TOKEN))
    instruction = prompts.instruction(prompts.STORY.format(words=words), backend.instructions, focus)
    prefix = _prefix(now, nodes, unread, instruction) if summarizer.extends_prefix else None
    size = now.size(unread) + now.count(earlier.text) if len(unread) <= len(nodes) else None
    count, scale, agent_window, model = now.count, now.calibration.scale, now.window, now.context.model

    def write() -> Summary:
        window = backend.summarizer_window or summarizer.own_window() or agent_window
        timeout = max(CALL_TIMEOUT_SECONDS, backend.deadline)
        writer = Writer(summarizer, count, int(window / scale), SUMMARY_CAP, timeout, model, size)
        summary = writer.write([node.reading for node in unread], earlier.text, instruction, prefix)
        ledger.read_ahead(unread)
        return summary

    drafter.start(goal_at(now, nodes[0], nodes[-1], focus), write)


def _prefix(now: Situation, nodes: list[Node], unread: list[Node], instruction: str) -> Prefix | None:
    """Only if it leaves room for a reply, and shows all that no summary has covered."""
    tokens = now.fixed + now.size(nodes)
    fits = tokens + now.count(instruction) + 2 * now.budgets.shares.summary <= USABLE * now.budgets.window
    shows_all = nodes[0] is now.nodes[0] and len(unread) <= len(nodes) - nodes[0].is_checkpoint
    request = now.context.prefix(len(nodes)) if now.context.prefix and fits and shows_all else None
    return Prefix(request, tokens) if request and not now.context.overflowed else None
