"""After any sequence of appends, compactions, failures and crashes, replay agrees and no pair is split."""

from contextlib import suppress

from histories import assistant, calls, prose, results, user
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from foldlog import BasicCompaction, CompactContext, CompactionError, LayeredCompaction, Session

SUMMARIZERS = st.sampled_from(
    [lambda prompt: "gist", lambda prompt: "", lambda prompt: 1 / 0, lambda prompt: prompt * 2]
)
BACKENDS = SUMMARIZERS.flatmap(
    lambda summarizer: st.sampled_from(
        [
            lambda: BasicCompaction(context_window=900, retain_tokens=150, summarizer=summarizer),
            lambda: LayeredCompaction(window=1500, summarizer=summarizer, summarizer_window=50_000, background=False),
        ]
    )
)
SIZES = st.sampled_from([5, 150, 900])


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.session, self.waiting, self.ids = Session(), [], 0
        self.session.start_turn()
        self.log = []

    @precondition(lambda self: not self.waiting)
    @rule(size=SIZES, speaker=st.sampled_from([user, assistant]))
    def speak(self, size, speaker):
        self.session.add(speaker(prose(size)))

    @precondition(lambda self: not self.waiting)
    @rule(count=st.integers(1, 3))
    def call(self, count):
        self.waiting = [f"c{self.ids + n}" for n in range(count)]
        self.ids += count
        self.session.start_step()
        self.session.add(calls("chat", *((id, "ls", {}) for id in self.waiting))[0])

    @precondition(lambda self: self.waiting)
    @rule(size=SIZES)
    def answer(self, size):
        self.session.add(results("chat", (self.waiting.pop(), prose(size)))[0])
        if not self.waiting:
            self.session.end_step()

    @rule(backend=BACKENDS)
    def check(self, backend):
        backend().before_step(self.session, CompactContext())

    @precondition(lambda self: len(self.session.surface))
    @rule(backend=BACKENDS, data=st.data())
    def force(self, backend, data):
        seqs = st.sampled_from([node.seq for node in self.session.surface])
        with suppress(CompactionError):
            backend().compact_region(self.session, data.draw(seqs), data.draw(seqs), CompactContext())

    @rule(lost=st.integers(0, 4))
    def crash(self, lost):
        """Cuts the log anywhere, even inside a compaction, which a store never would."""
        self.log = self.session.events[: max(1, len(self.session.events) - lost)]
        self.session, self.waiting = Session.replay(self.log), []
        self.session.start_turn()

    @invariant()
    def the_log_only_grows_and_replays_to_the_same_surface(self):
        events = self.session.events
        assert events[: len(self.log)] == self.log
        self.log = events
        replayed = Session.replay(events)
        assert [node.seq for node in replayed.surface] == [node.seq for node in self.session.surface]
        assert replayed.messages() == self.session.messages()
        assert self.session.state.lock is None

    @invariant()
    def no_pair_is_split(self):
        waiting = []
        for message in self.session.messages():
            if message["role"] == "tool":
                waiting.remove(message["tool_call_id"])
            else:
                assert not waiting
                waiting = [call["id"] for call in message.get("tool_calls", [])]
        assert waiting == self.waiting


TestMachine = Machine.TestCase
TestMachine.settings = settings(max_examples=60, stateful_step_count=40, deadline=None, derandomize=True, database=None)
