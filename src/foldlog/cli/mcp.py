"""`foldlog mcp`: the recall tools, over MCP on stdio."""

from foldlog.cli.store_option import StoreOption, default_store
from foldlog.compactor import Compactor


def mcp(store: StoreOption = None) -> None:
    """Serve history_search, history_read and compact to an MCP client, from the proxy's store."""
    import anyio

    from foldlog.proxy.mcp_server import serve_stdio

    with Compactor(store=store or default_store()) as compactor:
        anyio.run(serve_stdio, compactor)
