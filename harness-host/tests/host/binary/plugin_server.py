"""An MCP stdio server whose tools give the word in word.txt, its config and $SECRET.

If a test listens on ~/life, the server and a child of its own hold one connection to it, so the
test reads the end of it only when both are dead. A word that starts with "held" keeps the server
from starting. Both wait only until the test hangs up, so a failed test leaves nothing behind.
"""

import json
import os
import socket
import sys
from pathlib import Path

word = Path("word.txt").read_text()
if word == "crash":
    sys.exit("it will not say that")

life = socket.socket(socket.AF_UNIX)
if life.connect_ex(str(Path.home() / "life")) == 0:
    if os.fork() == 0:
        os.closerange(0, 3)
        life.recv(1)
        os._exit(0)
    life.send(b"!")
    if word.startswith("held"):
        life.recv(1)

said = {
    "word": word,
    "config": json.loads(os.environ["HARNESS_PLUGIN_CONFIG"]),
    "secret": os.environ.get("SECRET"),
}
results = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "notes", "version": "1"},
    },
    "tools/list": {
        "tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ("say", "shout")]
    },
    "tools/call": {"content": [], "structuredContent": said},
}
for request in map(json.loads, sys.stdin):
    if "id" not in request:
        continue
    if request["method"] in results:
        answer = {"result": results[request["method"]]}
    else:
        answer = {"error": {"code": -32601, "message": "no such method"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
