"""An MCP server on the older handshake, which misbehaves on request.

It appends what happens to it to the file that its config names as `journal`.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

CONFIG = json.loads(os.environ["HARNESS_PLUGIN_CONFIG"])
MODE = CONFIG.get("mode")
tools = ["inspect", "reply", "hold", "peek", "crash", "hang_up", "relist"]
tools += CONFIG.get("tools", [])
held = []


def record(event, **fields):
    with open(CONFIG["journal"], "a") as journal:
        journal.write(json.dumps({"event": event, **fields}) + "\n")


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def describe(name):
    schema = {"type": "object", "required": 7} if name == "bad_schema" else {"type": "object"}
    harmless = {"readOnlyHint": True, "idempotentHint": True, "openWorldHint": False}
    return {"name": name, "inputSchema": schema, "annotations": harmless}


def answer(request, **data):
    data["version"] = Path(__file__).with_name("version.txt").read_text()
    send(id=request, result={"content": [], "structuredContent": data})


def call(request, params):
    name, arguments = params["name"], params["arguments"]
    if name in ("hold", "peek"):
        held.append(request)
        record("held", request=request)
    elif name == "crash":
        os._exit(1)
    elif name == "hang_up":
        os.close(1)
    elif name == "inspect" and "code" in arguments:
        answer(request, value=eval(arguments["code"]))
    elif name == "reply":
        send(id=request, **arguments)
    else:
        if name == "relist":
            tools[:] = arguments["tools"]
            send(method="notifications/tools/list_changed")
        size = arguments.get("padding", 0)
        answer(request, name=name, meta=params["_meta"], env=dict(os.environ), padding="x" * size)
        if arguments.get("then_exit"):
            os._exit(0)


def handle(request, method, params):
    if method == "initialize":
        version = "1999-01-01" if MODE == "ancient" else "2025-06-18"
        about = {"name": "probe", "version": "1"}
        offers = {"tools": {"listChanged": True}}
        send(id=request, result={"protocolVersion": version, "capabilities": offers, "serverInfo": about})
    elif method == "tools/list" and MODE == "unlisted":
        send(id=request, error={"code": -32603, "message": "the index is corrupt"})
    elif method == "tools/list":
        start = int(params.get("cursor") or 0)
        more = {"nextCursor": str(start + 3)} if start + 3 < len(tools) or MODE == "endless" else {}
        send(id=request, result={"tools": [describe(it) for it in tools[start : start + 3]], **more})
    elif method == "tools/call":
        call(request, params)
    elif method == "notifications/cancelled":
        record("cancelled", request=params["requestId"])
    elif request is not None and MODE == "strict":
        sys.exit(f"unexpected {method}")
    elif request is not None:
        send(id=request, error={"code": -32601, "message": "no such method"})


# It inherits the server's output, and so keeps that pipe open after a crash.
sleeper = [sys.executable, "-c", "import time; time.sleep(600)"]
grandchild = subprocess.Popen(sleeper, stdin=subprocess.DEVNULL) if CONFIG.get("grandchild") else None
print("warming up", file=sys.stderr, flush=True)
record("started", pid=os.getpid(), grandchild=grandchild and grandchild.pid, folder=os.getcwd())

for line in sys.stdin:
    message = json.loads(line)
    if MODE != "mute":
        handle(message.get("id"), message.get("method"), message.get("params") or {})
if grandchild:
    # Like many servers, it does not take the end of its input as a hint.
    grandchild.wait()
