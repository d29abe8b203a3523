"""An MCP server with no SDK, whose replies are set by each request's arguments."""

import json
import os
import subprocess
import sys

is_read_only, changes_after_listing = True, False
cache_hints, list_count = {"ttlMs": 600_000}, 0


def send_messages(*messages):
    os.write(1, "".join(json.dumps({"jsonrpc": "2.0"} | m) + "\n" for m in messages).encode())


for line in sys.stdin:
    message = json.loads(line)
    method, id = message["method"], message.get("id")
    if method == "tools/list":
        tool = {"name": "echo", "annotations": {"readOnlyHint": is_read_only}}
        tool["inputSchema"] = {"properties": {"-a": {}, "-A": {}}}
        notifications = [{"method": "notifications/tools/list_changed"}] * changes_after_listing
        send_messages({"id": id, "result": {"tools": [tool]} | cache_hints}, *notifications)
        list_count += 1
        is_read_only, changes_after_listing = is_read_only and not changes_after_listing, False
    elif method == "tools/call":
        arguments = message["params"]["arguments"]
        if arguments.get("delegate"):  # as `npx` leaves its child to keep the output open
            send_messages(
                {"method": "working", "params": {"pid": subprocess.Popen(["sleep", "60"]).pid}}
            )
            continue
        if rounds := arguments.get("rounds"):  # each is the `input_required` result of one round
            answers = message["params"].get("inputResponses", {})
            if (index := max(map(int, answers), default=0)) < len(rounds):
                send_messages(
                    {"id": id, "result": {"resultType": "input_required"} | rounds[index]}
                )
                continue
        content = [{"type": "text", "text": arguments.get("error") or arguments.get("text", "")}]
        send_messages({"id": id, "result": {"content": content, "isError": "error" in arguments}})
    elif method == "set_cache_hints":
        cache_hints = message["params"]
        send_messages({"id": id, "result": {}})
    elif method == "get_list_count":
        send_messages({"id": id, "result": {"count": list_count}})
    elif method == "initialize":
        send_messages({"id": id, "result": {"serverInfo": {}, "capabilities": message["params"]}})
    elif method != "slow":
        is_read_only = is_read_only and method != "change_silently"
        changes_after_listing = method == "change_once_listed"
        send_messages({"id": id, "result": {}})
