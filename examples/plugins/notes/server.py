"""Private notes for each caller, as an MCP server written with the official SDK."""

import json
import os
import sqlite3
from contextlib import closing

from mcp.server.mcpserver import Context, MCPServer

CONFIG = json.loads(os.environ["HARNESS_PLUGIN_CONFIG"])
server = MCPServer("notes")


def query(sql: str, *values: str) -> list[tuple]:
    with closing(sqlite3.connect(os.path.expanduser(CONFIG["database"]))) as database, database:
        return database.execute(sql, values).fetchall()


def owner(ctx: Context) -> str:
    """The host says who is calling. The model cannot."""
    actor = ctx.request_context.meta["harness/actor"]
    return json.dumps([actor.get("tenant"), actor["kind"], actor["id"]])


@server.tool()
def add(text: str, ctx: Context) -> dict[str, bool]:
    """Save a note."""
    # A call that is repeated after a crash has the same key, and so saves nothing twice.
    key = ctx.request_context.meta["harness/idempotencyKey"]
    query("INSERT OR IGNORE INTO notes VALUES (?, ?, ?)", owner(ctx), key, text)
    return {"saved": True}


@server.tool()
def search(ctx: Context, containing: str = "") -> dict[str, list[str]]:
    """List your notes, oldest first."""
    sql = "SELECT text FROM notes WHERE owner = ? AND instr(text, ?) ORDER BY rowid"
    return {"notes": [text for (text,) in query(sql, owner(ctx), containing)]}


if __name__ == "__main__":
    query("CREATE TABLE IF NOT EXISTS notes (owner, key, text, PRIMARY KEY (owner, key))")
    server.run()
