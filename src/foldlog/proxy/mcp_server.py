"""foldlog's tools for an agent behind the proxy, which adds none to a request itself."""

from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from foldlog import jobs
from foldlog.compactor import TOOLS, Compactor
from foldlog.errors import FoldlogError


async def serve_stdio(compactor: Compactor) -> None:
    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        hints = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
        return types.ListToolsResult(
            tools=[
                types.Tool(name=tool.name, description=tool.description, input_schema=tool.schema, annotations=hints)
                for tool in TOOLS
            ]
        )

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            text = await jobs.off_loop(lambda: compactor.handle_tool(params.name, params.arguments or {}))
        except FoldlogError as error:
            text = f"Error: {error}"
        content = types.TextContent(text=text.encode("utf-8", "replace").decode())  # MCP takes no lone surrogate
        return types.CallToolResult(content=[content], is_error=text.startswith("Error:"))

    server = Server("foldlog", version=version("foldlog"), on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
