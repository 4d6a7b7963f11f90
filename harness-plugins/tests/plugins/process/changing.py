"""A server on the newest protocol, which tells only its subscribers of a new tool."""

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("changing")


@server.tool()
async def grow(name: str, ctx: Context) -> dict[str, str]:
    server.add_tool(lambda: name, name=name)
    await ctx.notify_tools_changed()
    return {"protocol": ctx.request_context.protocol_version}


server.run()
