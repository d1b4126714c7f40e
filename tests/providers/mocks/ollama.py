"""Ollama's own chat API."""

import json

from providers.mocks.base import THOUGHT, Asked, Mock, halves, only, require


class Ollama(Mock):
    path = "/api/chat"
    content_type = "application/x-ndjson"
    can_forbid_calls = False
    errors = (
        ("bad_key", (401, "unauthorized")),
        ("not_found", (404, "model 'x' not found")),
        ("overloaded", (503, "server busy, please try again.  maximum pending requests exceeded")),
        ("overflow", (400, "the input length exceeds the context length")),
        ("bad_image", (500, "failed to process inputs: image: unknown format")),
    )

    def error_body(self, status, message):
        return {"error": message}

    def read(self, body, request):
        only(body, "model messages tools stream think options format keep_alive", "the request")
        for message in body["messages"]:
            require(isinstance(message.get("content", ""), str), "cannot unmarshal array into content")
            for call in message.get("tool_calls", []):
                require(
                    isinstance(call["function"]["arguments"], dict), "cannot unmarshal string into arguments"
                )
        images = [image for message in body["messages"] for image in message.get("images", [])]
        longest = body.get("options", {}).get("num_predict")
        return Asked(
            [body.get("tools"), *body["messages"]], body["stream"], bool(body.get("tools")), longest, images
        )

    def stream(self, say, asked, body):
        def line(message, **more):
            message = {"role": "assistant", "content": "", **message}
            return (
                json.dumps({"model": body["model"], "message": message, "done": False, **more}).encode()
                + b"\n"
            )

        yield from (line({"thinking": text}) for text in THOUGHT if body.get("think"))
        yield from (line({"content": half}) for half in halves(say.text) if half)
        yield from (line({"tool_calls": [{"function": {"name": n, "arguments": a}}]}) for n, a in say.calls)
        if say.end == "overloaded":
            yield b'{"error": "an error was encountered while running the model"}\n'
        else:
            reason = "length" if say.end == "length" else "stop"
            yield line({}, done=True, done_reason=reason, prompt_eval_count=100, eval_count=10)
