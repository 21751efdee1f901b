"""A long job for an agent: its tools, and a scripted model that works through them."""

from fake_provider import Call, Reply

WINDOW = 4000
TASK = "Catalogue every ledger of the Varnholt estate."
RULE = "Never open the drawer marked Quillon."
NOTES = "Goal: go on with the catalogue."
CHECKPOINT = "<foldlog-checkpoint>"
SECRET = "the vault opens to a quiet whistle"  # plain words, which no list of names would carry


def read(page: int, lines: int) -> str:
    """Read a page."""
    text = "\n".join(f"Line {line} of page {page} lists the grain that was sold that winter." for line in range(lines))
    return f"{text}\nNote: {SECRET}." if page == 0 else text


def deploy(lines: int) -> str:
    """Publish the catalogue."""
    return "Published.\n" + read(9999, lines)


def reading(pages, lines=30):
    return [Call("read", {"page": page, "lines": lines}) for page in pages]


class Model:
    """Makes the planned calls, one a step, then says so. A request with no tools asks for a summary."""

    def __init__(self, plan=()):
        self.plan, self.summary = list(plan), Reply(NOTES)

    def __call__(self, request):
        if not request.body.get("tools"):
            return self.summary
        if not self.plan:
            return Reply("Done.", thinking="That is all.")
        call = self.plan.pop(0)
        call = call(request) if callable(call) else call
        return Reply(calls=call if isinstance(call, list) else [call], thinking="One more.")


def steps(provider):
    return [request for request in provider.requests if request.body.get("tools")]


def summaries(provider):
    return [request for request in provider.requests if not request.body.get("tools")]
