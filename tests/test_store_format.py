"""Every format that was ever released still opens, and its conversations go on."""

import json
import shutil
import zlib
from pathlib import Path

import pytest
from store_workers import WINDOW, damage, history

from foldlog import Compactor, Recall, open_store
from foldlog.stores import format_1, format_2
from foldlog.stores.database import FORMAT_VERSION

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize("version", [*range(1, FORMAT_VERSION + 1), "1b", "1c"])
def test_a_released_format_opens(tmp_path, version):
    expected = json.loads((FIXTURES / f"store-{version}.json").read_text())
    with open_store(shutil.copy(FIXTURES / f"store-{version}.db", tmp_path)) as store:
        assert damage(store) == []
        assert {info.id: store.session(info.id).messages() for info in store.sessions()} == expected["surfaces"]
        assert [hit.message for hit in Recall(store).history_search(expected["recall_id"], "ENTRY-1-39")] == [5]
        more = [{"role": "assistant", "content": "Anything else?"}, {"role": "user", "content": "No."}]
        for request in expected["requests"]:
            assert request["fitted"] != request["history"]
            for sent in request.values():
                assert Compactor(100_000, store=store).fit(sent + more) == request["fitted"] + more
        assert len(store.sessions()) == len(expected["surfaces"])


def test_a_store_of_format_1_stays_readable_by_the_releases_that_made_it(store_url):
    with open_store(store_url) as store:
        store.database.run("UPDATE foldlog_format SET version = 1")  # the tables are the same
    with Compactor(WINDOW, store=store_url) as compactor:
        assert len(compactor.fit(history("a", 41))) < 41
        assert damage(compactor.store) == []
        assert compactor.store.database.run("SELECT version FROM foldlog_format") == [(1,)]
        bodies = [body for (body,) in compactor.store.database.run("SELECT body FROM foldlog_events")]
    events = list(map(json.loads, format_1.unpack(bodies)))
    assert history("a", 41)[-1] in [data.get("message") for _, _, _, data, *_ in events]


def test_the_released_dictionaries_are_unchanged():
    """The fixtures refer to only some of their bytes, and users' stores to all."""
    assert [zlib.crc32(each._COMMON) for each in (format_1, format_2)] == [3078254022, 3937324858]
