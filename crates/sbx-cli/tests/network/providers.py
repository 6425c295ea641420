"""A model that runs `sh probe.sh` with the agent's tool, and then says what that printed."""

import json

COMMAND = "sh probe.sh"


def anthropic(request):
    parts = [
        part
        for it in request["messages"]
        if isinstance(it["content"], list)
        for part in it["content"]
    ]
    results = [part["content"] for part in parts if part["type"] == "tool_result"]
    tools = [tool["name"] for tool in request.get("tools", []) if tool["name"].lower() == "bash"]
    if tools and not results:
        block, reason = (
            {"type": "tool_use", "id": "toolu_1", "name": tools[0], "input": {}},
            "tool_use",
        )
        delta = {
            "type": "input_json_delta",
            "partial_json": json.dumps({"command": COMMAND, "description": "probe"}),
        }
    else:
        block, reason = {"type": "text", "text": ""}, "end_turn"
        delta = {"type": "text_delta", "text": f"The tool said: {results}"}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {
        "id": f"msg_{len(parts)}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
    }
    return [
        {"type": "message_start", "message": message | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]


def openai(request):
    results = [
        it["output"] for it in request["input"] if it.get("type", "").endswith("_call_output")
    ]
    if results:
        text = {"type": "output_text", "text": f"The tool said: {results}"}
        item = {"type": "message", "role": "assistant", "content": [text]}
    else:
        item = {
            "type": "function_call",
            "call_id": "1",
            "name": "exec_command",
            "arguments": json.dumps({"cmd": COMMAND}),
        }
    return [
        {"type": "response.created", "response": {"id": "1"}},
        *[{"type": "response.output_item.done", "item": item}] * request.get("generate", True),
        {"type": "response.completed", "response": {"id": "1"}},
    ]


BY_PATH = {"/v1/messages": anthropic, "/v1/responses": openai}
