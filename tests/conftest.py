import os

import pytest

from foldlog import open_store


@pytest.fixture(scope="session")
def postgres_server():
    """One for each test process."""
    from postgres_server import PostgresServer, server_programs

    if server_programs() is None:
        stop = pytest.fail if os.environ.get("FOLDLOG_REQUIRE_POSTGRES") else pytest.skip
        stop("PostgreSQL's server programs are not installed: no initdb on PATH or under /usr/lib/postgresql")
    with PostgresServer("fsync=off", "full_page_writes=off", "max_connections=200") as server:
        yield server


@pytest.fixture
def postgres_url(postgres_server):
    """A fresh, empty database."""
    url = postgres_server.new_database()
    yield url
    postgres_server.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


@pytest.fixture(params=["sqlite", "postgres"])
def store_url(request, tmp_path):
    """What to pass as `store=`: the test runs once on each kind."""
    return str(tmp_path / "store.db") if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture(autouse=True)
def _away_from_the_users_store(monkeypatch):
    monkeypatch.delenv("FOLDLOG_STORE", raising=False)


@pytest.fixture
def store(store_url):
    with open_store(store_url) as opened:
        yield opened
