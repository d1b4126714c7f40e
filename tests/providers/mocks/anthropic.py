"""Anthropic's Messages API, for a model that binds each thinking block to all that precedes it."""

import json

from providers.mocks.base import (
    KEY,
    THOUGHT,
    Asked,
    Mock,
    halves,
    matches,
    new_id,
    only,
    require,
    signature,
    sse,
)

BOUND_ELSEWHERE = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."
STOP_REASONS = {"refused": "refusal", "length": "max_tokens"}

_BLOCK_KEYS = {
    "text": "type text",
    "image": "type source",
    "thinking": "type thinking signature",
    "tool_use": "type id name input caller",
    "tool_result": "type tool_use_id content is_error",
}
_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
}


def check_pairs(turns):
    """Each turn is its role, the ids of its calls, and for each block the id that it answers, or None."""
    waiting, seen = [], []
    for place, (role, calls, answers) in enumerate(turns):
        require(role == ("user", "assistant")[place % 2], f"messages.{place}: roles must alternate")
        require(answers, f"messages.{place}: all messages must have non-empty content")
        is_paired = set(answers[: len(waiting)]) == set(waiting) and not any(answers[len(waiting) :])
        require(is_paired, f"messages.{place}: each `tool_use` needs its `tool_result` immediately after")
        waiting, seen = calls, seen + calls
    require(len(turns) % 2, "This model does not support assistant message prefill.")
    require(len(set(seen)) == len(seen), "`tool_use` ids must be unique")
    for call_id in seen:
        matches(r"[a-zA-Z0-9_-]{1,64}", call_id, "tool_use.id")


class Anthropic(Mock):
    path = "/v1/messages"
    endings = ("refused",)
    errors = (
        ("bad_key", (401, "invalid x-api-key")),
        ("denied", (403, "Your API key does not have permission to use the specified resource.")),
        ("not_found", (404, "model: x")),
        ("no_credit", (400, "Your credit balance is too low to access the Anthropic API.")),
        ("rate_limit", (429, "This request would exceed your rate limit of 30,000 input tokens per minute.")),
        ("overloaded", (529, "Overloaded")),
        ("overflow", (400, "prompt is too long: 9000 tokens > 4096 maximum")),
        ("bad_image", (400, "Could not process image")),
    )

    def is_authorized(self, request):
        return request.headers.get("x-api-key") == KEY or super().is_authorized(request)

    def error_body(self, status, message):
        kind = "overloaded_error" if status == 529 else _TYPES.get(status, "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def read(self, body, request):
        only(
            body,
            "model max_tokens messages system tools tool_choice stream thinking cache_control",
            "request",
        )
        require("anthropic-version" in request.headers, "anthropic-version: header is required")
        choice = body.get("tool_choice", {"type": "auto"})
        require(choice["type"] in ("auto", "none"), "tool_choice: this model can't be forced to call a tool")
        for tool in body.get("tools", []):
            only(tool, "name description input_schema", "a tool")
        parts, turns, images = [body.get("tools"), body.get("system")], [], []
        for message in body["messages"]:
            blocks = message["content"]
            blocks = [{"type": "text", "text": blocks}] if isinstance(blocks, str) else blocks
            for block in blocks:
                require(
                    block["type"] in _BLOCK_KEYS, f"Input tag {block['type']!r} does not match any expected"
                )
                only(block, _BLOCK_KEYS[block["type"]], f"a block of {block['type']}")
                require(
                    block.get("text", "x").strip(), "text content blocks must contain non-whitespace text"
                )
                if block["type"] == "thinking":
                    require(block["signature"] == signature(parts, block["thinking"]), BOUND_ELSEWHERE)
                images += [block["source"]["data"]] if block["type"] == "image" else []
                parts.append(block)
            calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
            turns.append((message["role"], calls, [block.get("tool_use_id") for block in blocks]))
        check_pairs(turns)
        may_call = "tools" in body and choice["type"] != "none"
        return Asked(
            parts, bool(body.get("stream")), may_call, body["max_tokens"], images, "cache_control" in body
        )

    def whole(self, say, asked, body):
        thought = "".join(THOUGHT)
        content = [{"type": "thinking", "thinking": thought, "signature": signature(asked.parts, thought)}]
        content += [{"type": "text", "text": say.text}] if say.text else []
        content += [{"type": "tool_use", "id": new_id("toolu_"), "name": n, "input": a} for n, a in say.calls]
        return {
            "id": new_id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": STOP_REASONS.get(say.end, "tool_use" if say.calls else "end_turn"),
            "stop_sequence": None,
            "usage": {"input_tokens": 100, "output_tokens": 10},
        }

    def stream(self, say, asked, body):
        def event(name, **fields):
            return sse({"type": name, **fields}, name)

        message = self.whole(say, asked, body)
        yield event("message_start", message=message | {"content": [], "stop_reason": None})
        yield event("ping")
        for index, block in enumerate(message["content"]):
            empty = {
                key: type(block[key])() for key in ("thinking", "signature", "text", "input") if key in block
            }
            yield event("content_block_start", index=index, content_block=block | empty)
            yield from (event("content_block_delta", index=index, delta=delta) for delta in _deltas(block))
            yield event("content_block_stop", index=index)
        if say.end == "overloaded":
            yield sse(self.error_body(529, "Overloaded"), "error")
            return
        delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield event("message_delta", delta=delta, usage=message["usage"])
        yield event("message_stop")


def _deltas(block):
    if block["type"] == "thinking":
        thoughts = [{"type": "thinking_delta", "thinking": text} for text in THOUGHT]
        return [*thoughts, {"type": "signature_delta", "signature": block["signature"]}]
    if block["type"] == "text":
        return [{"type": "text_delta", "text": half} for half in halves(block["text"])]
    return [{"type": "input_json_delta", "partial_json": half} for half in halves(json.dumps(block["input"]))]
