"""OpenAI's Responses API."""

import json
from itertools import count

from providers.mocks.base import THOUGHT, Asked, Mock, halves, matches, new_id, only, require, sse
from providers.mocks.chat_completions import OpenAI

_ITEM_KEYS = {
    "message": "type role content id status phase",
    "reasoning": "type id summary content encrypted_content status",
    "function_call": "type id call_id name arguments status",
    "function_call_output": "type call_id output",
}
_INCOMPLETE = {"length": "max_output_tokens", "filtered": "content_filter"}


class Responses(Mock):
    base, path = "/v1", "/responses"
    endings = ("refused", "filtered")
    errors = OpenAI.errors
    error_body = OpenAI.error_body

    def read(self, body, request):
        only(
            body,
            "model input tools tool_choice stream max_output_tokens reasoning store include",
            "the request",
        )
        for tool in body.get("tools", []):
            only(tool, "type name description parameters strict", "a tool")
        items, images = body["input"], []
        ids = [item.get("id") for item in items]
        for place, item in enumerate(items):
            only(item, _ITEM_KEYS[item["type"]], f"input[{place}]")
            if item["type"] == "reasoning":
                follows = self.issued[item["id"]] in ids[place + 1 : place + 2]
                require(follows, "Item of type 'reasoning' was provided without its required following item.")
            elif item.get("id"):
                has_reasoning = self.issued[item["id"]] in ids[:place]
                require(has_reasoning, "Item was provided without its required 'reasoning' item.")
            if item["type"] == "function_call":
                matches(r".{1,64}", item["call_id"], "call_id")
            kinds = (
                ("output_text", "refusal")
                if item.get("role") == "assistant"
                else ("input_text", "input_image")
            )
            for part in (
                item["content"] if item["type"] == "message" and isinstance(item["content"], list) else []
            ):
                require(part["type"] in kinds, f"Invalid value: {part['type']!r}.")
                images += [part["image_url"].partition(",")[2]] if "image_url" in part else []
        calls, results = (
            [item["call_id"] for item in items if item["type"] == kind]
            for kind in ("function_call", "function_call_output")
        )
        require(sorted(calls) == sorted(results), "No tool output found for function call.")
        may_call = "tools" in body and body.get("tool_choice") != "none"
        parts = [body.get("tools"), *items]
        return Asked(parts, bool(body.get("stream")), may_call, body.get("max_output_tokens"), images)

    def whole(self, say, asked, body):
        thought = {"type": "reasoning", "id": new_id("rs_"), "summary": [_summary("".join(THOUGHT))]}
        part = {"type": "output_text", "text": say.text, "annotations": []}
        if say.end == "refused":
            part = {"type": "refusal", "refusal": say.text}
        message = {"type": "message", "id": new_id("msg_"), "role": "assistant", "content": [part]}
        items = [message] if say.text else []
        for name, args in say.calls:
            ids = {"id": new_id("fc_"), "call_id": new_id("call_")}
            items.append({"type": "function_call", **ids, "name": name, "arguments": json.dumps(args)})
        self.issued |= {thought["id"]: items[0]["id"]} | {item["id"]: thought["id"] for item in items}
        reason = _INCOMPLETE.get(say.end)
        return {
            "id": new_id("resp_"),
            "object": "response",
            "created_at": 1,
            "model": body["model"],
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "error": None,
            "output": [thought, *(item | {"status": "completed"} for item in items)],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": 100,
                "input_tokens_details": {"cached_tokens": 0},
                "output_tokens": 10,
                "output_tokens_details": {"reasoning_tokens": 4},
                "total_tokens": 110,
            },
        }

    def stream(self, say, asked, body):
        response, numbers = self.whole(say, asked, body), count()

        def event(name, /, **fields):
            return sse(
                {"type": f"response.{name}", "sequence_number": next(numbers), **fields}, f"response.{name}"
            )

        begun = response | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
        yield event("created", response=begun)
        for index, item in enumerate(response["output"]):
            empty = {key: type(item[key])() for key in ("summary", "content", "arguments") if key in item}
            yield event("output_item.added", output_index=index, item=item | empty)
            for name, fields in _inner_events(item):
                yield event(name, item_id=item["id"], output_index=index, **fields)
            yield event("output_item.done", output_index=index, item=item)
        if say.end == "overloaded":
            error = {"code": "server_error", "message": "An error occurred while processing your request."}
            yield event("failed", response=begun | {"status": "failed", "error": error})
        else:
            yield event(response["status"], response=response)


def _summary(text):
    return {"type": "summary_text", "text": text}


def _inner_events(item):
    if item["type"] == "reasoning":
        yield "reasoning_summary_part.added", {"summary_index": 0, "part": _summary("")}
        yield from (("reasoning_summary_text.delta", {"summary_index": 0, "delta": text}) for text in THOUGHT)
    elif item["type"] == "function_call":
        yield from (("function_call_arguments.delta", {"delta": half}) for half in halves(item["arguments"]))
        yield "function_call_arguments.done", {"arguments": item["arguments"], "name": item["name"]}
    else:
        [part] = item["content"]
        key = "refusal" if part["type"] == "refusal" else "text"
        yield from (
            (f"{part['type']}.delta", {"content_index": 0, "delta": half}) for half in halves(part[key])
        )
        yield f"{part['type']}.done", {"content_index": 0, key: part[key]}
