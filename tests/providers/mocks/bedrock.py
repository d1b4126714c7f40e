"""Amazon Bedrock's Converse API, in front of a Claude model."""

import json
import struct
import zlib

from aiohttp import web

from providers.mocks.anthropic import BOUND_ELSEWHERE, STOP_REASONS, check_pairs
from providers.mocks.base import THOUGHT, Asked, Mock, halves, new_id, only, require, signature

ACCESS_KEY_ID = "AKIAMADEUPMADEUP0000"

_USAGE = {"usage": {"inputTokens": 100, "outputTokens": 10, "totalTokens": 110}, "metrics": {"latencyMs": 1}}


class Bedrock(Mock):
    path = "/model/[^/]+/converse(-stream)?"
    content_type = "application/vnd.amazon.eventstream"
    endings = ("filtered",)
    can_forbid_calls = False
    asks_to_wait = ()
    errors = (
        ("bad_key", (403, "The security token included in the request is invalid.", "UnrecognizedClient")),
        ("denied", (403, "You don't have access to the model with the specified model ID.", "AccessDenied")),
        ("not_found", (400, "The provided model identifier is invalid.", "Validation")),
        ("throttled", (429, "Too many tokens, please wait before trying again.", "Throttling")),
        ("overloaded", (503, "Bedrock is unable to process your request.", "ServiceUnavailable")),
        ("overflow", (400, "Input is too long for requested model.", "Validation")),
        (
            "bad_image",
            (400, "The model returned the following errors: Could not process image", "Validation"),
        ),
    )

    def is_authorized(self, request):
        return request.headers.get("Authorization", "").startswith(
            f"AWS4-HMAC-SHA256 Credential={ACCESS_KEY_ID}/"
        )

    def error(self, name):
        return _error(*dict(self.errors)[name])

    def invalid(self, complaint):
        return _error(400, complaint, "Validation")

    def read(self, body, request):
        only(
            body,
            "messages system inferenceConfig toolConfig additionalModelResponseFieldPaths",
            "the request",
        )
        marks = json.dumps(body).count('"cachePoint"')
        require(marks <= 4, "A maximum of 4 blocks with cache_control may be provided.")
        config = body.get("toolConfig", {})
        require(
            config.get("toolChoice", {"auto": {}}) == {"auto": {}},
            "This model can't be forced to call a tool",
        )
        parts, turns, images = [_unmarked(config.get("tools", [])), _unmarked(body.get("system", []))], [], []
        for message in body["messages"]:
            blocks = _unmarked(message["content"])
            for block in blocks:
                only(block, "text image reasoningContent toolUse toolResult", "a block")
                require(block.get("text", "x").strip(), "The text field in the ContentBlock object is blank.")
                require(config or not block.keys() & {"toolUse", "toolResult"}, "toolConfig must be defined.")
                if "reasoningContent" in block:
                    thought = block["reasoningContent"]["reasoningText"]
                    require(thought["signature"] == signature(parts, thought["text"]), BOUND_ELSEWHERE)
                images += [block["image"]["source"]["bytes"]] if "image" in block else []
                parts.append(block)
            calls = [block["toolUse"]["toolUseId"] for block in blocks if "toolUse" in block]
            turns.append((message["role"], calls, [b.get("toolResult", {}).get("toolUseId") for b in blocks]))
        check_pairs(turns)
        longest = body.get("inferenceConfig", {}).get("maxTokens")
        return Asked(parts, request.path.endswith("-stream"), bool(config), longest, images, marks > 0)

    def whole(self, say, asked, body):
        thought = {"text": "".join(THOUGHT), "signature": signature(asked.parts, "".join(THOUGHT))}
        content = [
            {"reasoningContent": {"reasoningText": thought}},
            *([{"text": say.text}] if say.text else []),
        ]
        content += [
            {"toolUse": {"toolUseId": new_id("tooluse_"), "name": n, "input": a}} for n, a in say.calls
        ]
        reasons = STOP_REASONS | {"filtered": "content_filtered"}
        reason = reasons.get(say.end, "tool_use" if say.calls else "end_turn")
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": reason,
            **_USAGE,
        }

    def stream(self, say, asked, body):
        whole = self.whole(say, asked, body)
        yield _frame("messageStart", role="assistant")
        for index, block in enumerate(whole["output"]["message"]["content"]):
            if call := block.get("toolUse"):
                start = {"toolUse": {"toolUseId": call["toolUseId"], "name": call["name"]}}
                yield _frame("contentBlockStart", contentBlockIndex=index, start=start)
            yield from (
                _frame("contentBlockDelta", contentBlockIndex=index, delta=one) for one in _deltas(block)
            )
            yield _frame("contentBlockStop", contentBlockIndex=index)
        if say.end == "overloaded":
            yield _frame("serviceUnavailableException", "exception", message="Please try again.")
            return
        yield _frame("messageStop", stopReason=whole["stopReason"])
        yield _frame("metadata", **_USAGE)


def _unmarked(blocks):
    return [block for block in blocks if "cachePoint" not in block]


def _error(status, message, name):
    return web.json_response(
        {"message": message}, status=status, headers={"x-amzn-ErrorType": f"{name}Exception"}
    )


def _deltas(block):
    if "text" in block:
        return [{"text": half} for half in halves(block["text"])]
    if "toolUse" in block:
        return [{"toolUse": {"input": half}} for half in halves(json.dumps(block["toolUse"]["input"]))]
    signed = {"signature": block["reasoningContent"]["reasoningText"]["signature"]}
    return [{"reasoningContent": one} for one in [*({"text": text} for text in THOUGHT), signed]]


def _frame(name, kind="event", /, **fields):
    """A message of AWS's event stream: two lengths, headers of type 7 (text), JSON and two checksums."""
    pairs = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
    headers = b"".join(
        bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for key, value in pairs.items()
    )
    payload = json.dumps(fields).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))
