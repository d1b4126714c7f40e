"""An MCP server with the desk's refund. Without the SDK, which takes a second to import for each call."""

import json
import select
import sys
from pathlib import Path

HERE = Path(__file__).parent
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}, "amount": {"type": "number"}}}


def refund(order, amount):
    with (HERE / "paid.jsonl").open("a") as paid:
        paid.write(json.dumps({"thread": None, "name": "refund", "order": order, "amount": amount}) + "\n")
    while "stuck" in order and not (HERE / f"{order}.open").exists():
        if select.select([sys.stdin], [], [], 0.01)[0]:
            sys.exit()
    return {"content": [{"type": "text", "text": f"paid {amount:.1f} for {order}"}]}


for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "initialize":
        info = {"serverInfo": {"name": "bank", "version": "1"}, "capabilities": {"tools": {}}}
        result = {**info, "protocolVersion": request["params"]["protocolVersion"]}
    elif request["method"] == "tools/list":
        result = {"tools": [{"name": "refund", "description": "Pay.", "inputSchema": SCHEMA}]}
    elif request["method"] == "tools/call":
        result = refund(**request["params"]["arguments"])
    else:
        continue
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
