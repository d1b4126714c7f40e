"""OpenAI's Chat Completions, and the providers that have their own variant of it."""

import json
from dataclasses import replace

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
from support.model import violations

_COMMON = "model messages tools tool_choice stream stream_options temperature top_p stop n"
_FINISH = {"length": "length", "filtered": "content_filter"}


class OpenAI(Mock):
    base, path = "/v1", "/chat/completions"
    keys = f"{_COMMON} max_tokens max_completion_tokens reasoning_effort"
    reply_keys = "role content tool_calls refusal name"
    call_keys = "id type function"
    id_pattern = r".{1,40}"
    endings = ("refused", "filtered")
    reasons_in_words = False
    errors = (
        ("bad_key", (401, f"Incorrect API key provided: {KEY}.", "invalid_api_key")),
        (
            "denied",
            (403, "Country, region, or territory not supported", "unsupported_country_region_territory"),
        ),
        (
            "not_found",
            (404, "The model `x` does not exist or you do not have access to it.", "model_not_found"),
        ),
        (
            "no_credit",
            (429, "You exceeded your current quota, please check your plan.", "insufficient_quota"),
        ),
        ("rate_limit", (429, "Rate limit reached on tokens per min (TPM).", "rate_limit_exceeded")),
        ("overloaded", (503, "The engine is currently overloaded, please try again later.")),
        ("overflow", (400, "This model's maximum context length is 4096 tokens.", "context_length_exceeded")),
        ("bad_image", (400, "You uploaded an unsupported image.", "invalid_image_format")),
    )

    def error_body(self, status, message, code=None):
        kind = "server_error" if status >= 500 else "invalid_request_error"
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def read(self, body, request):
        only(body, self.keys, "the request")
        require(not (problems := list(violations(body))), str(problems))
        require(len(body.get("tools", [])) <= 128, "Invalid 'tools': array too long.")
        require(body.get("stream") or not body.get("stream_options"), "stream_options needs stream")
        require(body.get("tool_choice") in (None, "auto", "none", "required"), "Invalid 'tool_choice'")
        images = []
        for message in body["messages"]:
            for part in message["content"] if isinstance(message.get("content"), list) else []:
                self.check_part(part, message["role"])
                if part["type"] == "image_url":
                    images.append(part["image_url"]["url"].removeprefix("data:image/png;base64,"))
            if message["role"] == "assistant":
                only(message, self.reply_keys, "an assistant's message")
            for call in message.get("tool_calls", []):
                only(call, self.call_keys, "a call")
                matches(self.id_pattern, call["id"], "Tool call id")
        self.check_reasoning(body)
        longest = body.get("max_completion_tokens") or body.get("max_tokens")
        may_call = "tools" in body and body.get("tool_choice") != "none"
        return Asked(
            [body.get("tools"), *body["messages"]], bool(body.get("stream")), may_call, longest, images
        )

    def check_part(self, part, role):
        kinds = ("text", "image_url", "file") if role == "user" else ("text",)
        require(part.get("type") in kinds, f"Invalid value: {part.get('type')!r} in a message of the {role}")

    def check_reasoning(self, body):
        pass

    def reasoning_deltas(self, message, asked):
        """Adds reasoning to the whole message, and returns it as it is streamed."""
        return []

    def call_id(self):
        return new_id("call_")

    def call_deltas(self, calls):
        for index, call in enumerate(calls):
            first, second = halves(call["function"]["arguments"])
            yield {
                "tool_calls": [{**call, "index": index, "function": call["function"] | {"arguments": first}}]
            }
            yield {"tool_calls": [{"index": index, "function": {"arguments": second}}]}

    def text_deltas(self, say):
        return [{"refusal" if say.end == "refused" else "content": half} for half in halves(say.text) if half]

    def stream_error(self, envelope):
        return self.error_body(500, "The server had an error while processing your request.")

    def finish_reason(self, say):
        return _FINISH.get(say.end, "tool_calls" if say.calls else "stop")

    def _message(self, say, asked):
        message = {"role": "assistant", "content": say.text or None}
        if say.end == "refused":
            message |= {"content": None, "refusal": say.text}
        if say.calls:
            functions = [{"name": name, "arguments": json.dumps(args)} for name, args in say.calls]
            message["tool_calls"] = [
                {"id": self.call_id(), "type": "function", "function": f} for f in functions
            ]
        return message, self.reasoning_deltas(message, asked)

    def _envelope(self, body, kind):
        return {"id": new_id("chatcmpl-"), "object": kind, "created": 1, "model": body["model"]}

    def whole(self, say, asked, body):
        choice = {
            "index": 0,
            "message": self._message(say, asked)[0],
            "finish_reason": self.finish_reason(say),
        }
        envelope = self._envelope(body, "chat.completion")
        return envelope | {"choices": [choice], "usage": _USAGE, "system_fingerprint": None}

    def stream(self, say, asked, body):
        envelope = self._envelope(body, "chat.completion.chunk")
        message, thoughts = self._message(say, asked)
        calls = self.call_deltas(message.get("tool_calls", []))
        for delta in [{"role": "assistant", "content": ""}, *thoughts, *self.text_deltas(say), *calls]:
            yield sse(envelope | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]})
        if say.end == "overloaded":
            yield sse(self.stream_error(envelope))
        else:
            last = {"index": 0, "delta": {"content": ""}, "finish_reason": self.finish_reason(say)}
            yield from self.last_chunks(envelope | {"choices": [last]}, body)
        yield b"data: [DONE]\n\n"

    def last_chunks(self, finish, body):
        yield sse(finish)
        if body.get("stream_options", {}).get("include_usage"):
            yield sse(finish | {"choices": [], "usage": _USAGE})


_USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}


def _replies(body):
    return [
        (place, message) for place, message in enumerate(body["messages"]) if message["role"] == "assistant"
    ]


def _ending_in_error(envelope):
    return envelope | {"choices": [{"index": 0, "delta": {"content": ""}, "finish_reason": "error"}]}


class Azure(OpenAI):
    base, path = "", "/openai/deployments/my-deployment/chat/completions"
    keys = f"{_COMMON} max_completion_tokens reasoning_effort"
    key_header = ("api-key", KEY)
    errors = (
        *(error for error in OpenAI.errors if error[0] not in ("no_credit", "not_found")),
        ("not_found", (404, "The API deployment for this resource does not exist.", "DeploymentNotFound")),
        ("prompt_filtered", (400, "The response was filtered due to the prompt.", "content_filter")),
    )
    asks_to_wait = (("retry-after-ms", "1000"),)

    def settings(self):
        return {"options": {"azure_endpoint": self.origin}}

    def read(self, body, request):
        require(request.query.get("api-version"), "api-version is missing")
        return super().read(body, request)

    def stream(self, say, asked, body):
        verdict = [{"prompt_index": 0, "content_filter_results": {}}]
        yield sse(
            {
                "id": "",
                "object": "",
                "created": 0,
                "model": "",
                "choices": [],
                "prompt_filter_results": verdict,
            }
        )
        yield from super().stream(say, asked, body)


class GeminiCompatible(OpenAI):
    base = "/v1beta/openai"
    call_keys = "id type function extra_content"
    endings = ("filtered",)
    errors = (
        ("bad_key", (400, "Please pass a valid API key")),
        ("denied", (403, "The caller does not have permission", "PERMISSION_DENIED")),
        ("not_found", (404, "models/x is not found for API version v1main.", "NOT_FOUND")),
        ("no_credit", (429, "Your prepayment credits are depleted.", "RESOURCE_EXHAUSTED")),
        (
            "rate_limit",
            (
                429,
                "You exceeded your current quota, please check your plan and billing details.",
                "RESOURCE_EXHAUSTED",
                [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "1s"}],
            ),
        ),
        ("overloaded", (503, "The model is overloaded. Please try again later.", "UNAVAILABLE")),
        (
            "overflow",
            (400, "The input token count (9000) exceeds the maximum number of tokens allowed (4096)."),
        ),
        ("bad_image", (400, "Unable to process input image.")),
    )
    asks_to_wait = ()

    def error_body(self, status, message, name="INVALID_ARGUMENT", details=()):
        return [{"error": {"code": status, "message": message, "status": name, "details": list(details)}}]

    def stream_error(self, envelope):
        return self.error_body(*dict(self.errors)["overloaded"])[0]

    def check_reasoning(self, body):
        turn = max(place for place, message in enumerate(body["messages"]) if message["role"] == "user")
        for place, reply in _replies(body):
            for call in reply.get("tool_calls", [])[:1]:
                given = call.get("extra_content", {}).get("google", {}).get("thought_signature")
                require(
                    given or place < turn,
                    "Function call is missing a thought_signature in functionCall parts.",
                )
                # The real API takes the stand-in for its own calls too, and reasons worse.
                wanted = self.issued.get(call["id"], "skip_thought_signature_validator")
                require(given in (None, wanted), "Corrupted thought signature.")

    def reasoning_deltas(self, message, asked):
        for call in message.get("tool_calls", [])[:1]:
            self.issued[call["id"]] = signature(call["id"])
            call["extra_content"] = {"google": {"thought_signature": self.issued[call["id"]]}}
        return []

    def call_deltas(self, calls):
        # Each is whole, and has no index.
        return [{"tool_calls": [call]} for call in calls]

    def finish_reason(self, say):
        return _FINISH.get(say.end, "stop")


class OpenRouter(OpenAI):
    """In front of a Claude model, whose rules for thinking it passes on."""

    base = "/api/v1"
    reasons_in_words = True
    keys = f"{OpenAI.keys} reasoning cache_control"
    reply_keys = f"{OpenAI.reply_keys} reasoning reasoning_details"
    endings = ("filtered",)
    errors = (
        ("bad_key", (401, "User not found.")),
        ("denied", (403, "This model is not available in your region.")),
        ("prompt_filtered", (403, 'The model requires moderation. Your input was flagged for "harassment".')),
        ("not_found", (400, "x is not a valid model ID")),
        ("no_credit", (402, "Insufficient credits. Add more and retry the request.")),
        ("rate_limit", (429, "Rate limit exceeded.")),
        ("overloaded", (502, "Provider returned error")),
        ("overflow", (400, "This endpoint's maximum context length is 4096 tokens.")),
        ("bad_image", (404, "No endpoints found that support image input")),
    )

    def error_body(self, status, message):
        return {"error": {"code": status, "message": message}}

    def stream_error(self, envelope):
        return _ending_in_error(envelope) | self.error_body(502, "Provider disconnected unexpectedly")

    def read(self, body, request):
        return replace(super().read(body, request), is_cached="cache_control" in body)

    def check_reasoning(self, body):
        for place, reply in _replies(body):
            for detail in reply.get("reasoning_details", []):
                wanted = self._detail([body.get("tools"), *body["messages"][:place]])
                require(detail == wanted, "Invalid `signature` in `thinking` block.")

    def _detail(self, before):
        kind = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
        return kind | {"text": "".join(THOUGHT), "signature": signature(before)}

    def reasoning_deltas(self, message, asked):
        detail = self._detail(asked.parts)
        message |= {"reasoning": detail["text"], "reasoning_details": [detail]}
        kind = {key: detail[key] for key in ("type", "format", "index")}
        deltas = [{"reasoning": text, "reasoning_details": [kind | {"text": text}]} for text in THOUGHT]
        return [*deltas, {"reasoning_details": [kind | {"signature": detail["signature"]}]}]

    def stream(self, say, asked, body):
        yield b": OPENROUTER PROCESSING\n\n"
        yield from super().stream(say, asked, body)


class DeepSeek(OpenAI):
    reasons_in_words = True
    base = ""
    keys = f"{_COMMON} max_tokens reasoning_effort thinking"
    reply_keys = "role content tool_calls name reasoning_content"
    endings = ("filtered",)
    errors = (
        ("bad_key", (401, f"Authentication Fails, Your api key: {KEY} is invalid")),
        ("not_found", (400, "Model Not Exist")),
        ("no_credit", (402, "Insufficient Balance")),
        ("prompt_filtered", (400, "Content Exists Risk")),
        ("rate_limit", (429, "Rate Limit Reached")),
        ("overloaded", (503, "Server Overloaded")),
        ("overflow", (400, "This model's maximum context length is 4096 tokens.")),
        (
            "bad_image",
            (400, "Failed to deserialize the JSON body: unknown variant `image_url`, expected `text`"),
        ),
    )

    def check_reasoning(self, body):
        for _, reply in _replies(body) if "tools" in body else []:
            made = [call["id"] for call in reply.get("tool_calls", []) if call["id"] in self.issued]
            is_back = (
                reply.get("reasoning_content") == "".join(THOUGHT) if made else "reasoning_content" in reply
            )
            require(is_back, "The `reasoning_content` in the thinking mode must be passed back to the API.")

    def reasoning_deltas(self, message, asked):
        self.issued |= {call["id"]: True for call in message.get("tool_calls", [])}
        message["reasoning_content"] = "".join(THOUGHT)
        return [{"content": None, "reasoning_content": text} for text in THOUGHT]

    def stream_error(self, envelope):
        return envelope | {
            "choices": [{"index": 0, "delta": {}, "finish_reason": "insufficient_system_resource"}]
        }


class Mistral(OpenAI):
    reasons_in_words = True
    keys = "model messages tools tool_choice stream temperature top_p stop max_tokens random_seed safe_prompt"
    reply_keys = "role content tool_calls prefix"
    call_keys = "id type function index"
    id_pattern = r"[a-zA-Z0-9]{9}"
    endings = ()
    errors = (
        ("bad_key", (401, "Unauthorized")),
        ("not_found", (400, "Invalid model: x")),
        ("rate_limit", (429, "Requests rate limit exceeded")),
        ("overloaded", (503, "Service unavailable.")),
        (
            "overflow",
            (400, "Prompt contains 9000 tokens, too large for model with 4096 maximum context length"),
        ),
        ("bad_image", (400, "Image could not be loaded as a valid image")),
    )

    def error_body(self, status, message):
        return {"object": "error", "message": message, "type": "invalid_request_error", "code": "3230"}

    def check_part(self, part, role):
        if (part.get("type"), role) != ("thinking", "assistant"):
            super().check_part(part, role)
        only(part, f"type {part['type']} closed", "a chunk")
        for thought in part.get("thinking", []):
            only(thought, "type text", "a chunk of thinking")

    def call_id(self):
        return new_id(length=9)

    def call_deltas(self, calls):
        return (
            [{"tool_calls": [call | {"index": index} for index, call in enumerate(calls)]}] if calls else []
        )

    def reasoning_deltas(self, message, asked):
        def thinking(text):
            return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}

        texts = [{"type": "text", "text": message["content"]}] if message["content"] else []
        message["content"] = [thinking("".join(THOUGHT)), *texts]
        return [{"content": [thinking(text)]} for text in THOUGHT]

    def stream_error(self, envelope):
        return _ending_in_error(envelope)

    def last_chunks(self, finish, body):
        yield sse(finish | {"usage": _USAGE})


class VLLM(OpenAI):
    """With a Mistral model, whose tokenizer has that provider's rule for ids."""

    reply_keys = f"{OpenAI.reply_keys} reasoning"
    id_pattern = Mistral.id_pattern
    reasons_in_words = True
    endings = ()
    errors = (
        ("bad_key", (401, "Unauthorized")),
        ("not_found", (404, "The model `x` does not exist.")),
        ("overloaded", (500, "EngineCore encountered an issue.")),
        (
            "overflow",
            (400, "This model's maximum context length is 4096 tokens. However, your request has more."),
        ),
        ("bad_image", (400, "x is not a multimodal model")),
    )

    def error_body(self, status, message):
        return {"error": {"message": message, "type": "Error", "param": None, "code": status}}

    def call_id(self):
        return new_id(length=9)

    def reasoning_deltas(self, message, asked):
        message["reasoning"] = "".join(THOUGHT)
        return [{"reasoning": text} for text in THOUGHT]
