"""Google's generateContent API."""

import base64

from providers.mocks.base import KEY, THOUGHT, Asked, Mock, halves, new_id, only, require, signature, sse
from providers.mocks.chat_completions import GeminiCompatible

_STAND_IN = "skip_thought_signature_validator"
_FINISH = {"filtered": "SAFETY", "length": "MAX_TOKENS"}
_USAGE = {"promptTokenCount": 100, "candidatesTokenCount": 6, "thoughtsTokenCount": 4, "totalTokenCount": 110}


def _decoded(text):
    return base64.b64decode(text, "-_")


class Gemini(Mock):
    path = "/v1beta/models/[^/]+:(generateContent|streamGenerateContent)"
    key_header = ("x-goog-api-key", KEY)
    endings = ("filtered", "blocked")
    asks_to_wait = ()
    errors = (
        *(error for error in GeminiCompatible.errors if error[0] != "bad_key"),
        ("bad_key", (400, "API key not valid.", "INVALID_ARGUMENT", [{"reason": "API_KEY_INVALID"}])),
    )

    def error_body(self, *details):
        return GeminiCompatible.error_body(self, *details)[0]

    def read(self, body, request):
        only(
            body, "contents systemInstruction tools toolConfig generationConfig safetySettings", "the request"
        )
        contents, images, waiting = body["contents"], [], []
        turn = max(n for n, one in enumerate(contents) if one["role"] == "user" and "text" in one["parts"][0])
        for place, content in enumerate(contents):
            require(content["role"] == ("user", "model")[place % 2], "Please ensure that turns alternate.")
            parts = content["parts"]
            require(parts, "contents.parts must not be empty.")
            for part in parts:
                only(part, "text thought thoughtSignature inlineData functionCall functionResponse", "a part")
                images += [part["inlineData"]["data"]] if "inlineData" in part else []
            answered = [part["functionResponse"]["name"] for part in parts if "functionResponse" in part]
            require(sorted(answered) == sorted(waiting), "Each function call part needs its response part.")
            calls = [part for part in parts if "functionCall" in part]
            waiting = [part["functionCall"]["name"] for part in calls]
            if calls and place > turn:
                given = calls[0].get("thoughtSignature")
                require(given, "Function call is missing a thought_signature in functionCall parts.")
                # The real API takes the stand-in for its own calls too, and reasons worse.
                is_foreign = calls[0]["functionCall"] not in self.issued.values()
                is_stand_in = _decoded(given) == _decoded(_STAND_IN)
                require(
                    _decoded(given) in self.issued or (is_foreign and is_stand_in), "Corrupted signature."
                )
        require(contents[-1]["role"] == "user", "Requests ending with a model turn are not supported.")
        mode = body.get("toolConfig", {}).get("functionCallingConfig", {}).get("mode")
        return Asked(
            [body.get("tools"), body.get("systemInstruction"), *contents],
            request.path.endswith(":streamGenerateContent"),
            "tools" in body and mode != "NONE",
            body.get("generationConfig", {}).get("maxOutputTokens"),
            images,
        )

    def _parts(self, say):
        calls = [{"functionCall": {"name": name, "args": args}} for name, args in say.calls]
        for call in calls[:1]:
            call["thoughtSignature"] = signature(new_id())
            self.issued[_decoded(call["thoughtSignature"])] = call["functionCall"]
        thoughts = [{"text": text, "thought": True} for text in THOUGHT]
        return [*thoughts, *({"text": half} for half in halves(say.text) if half), *calls]

    def _response(self, parts, **more):
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **more}
        return {"candidates": [candidate], "usageMetadata": _USAGE, "modelVersion": "gemini-3.8-flash"}

    def whole(self, say, asked, body):
        if say.end == "blocked":
            return {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}, "usageMetadata": _USAGE}
        return self._response(self._parts(say), finishReason=_FINISH.get(say.end, "STOP"))

    def stream(self, say, asked, body):
        if say.end == "blocked":
            yield sse(self.whole(say, asked, body))
            return
        yield from (sse(self._response([part])) for part in self._parts(say))
        if say.end == "overloaded":
            yield sse(self.error_body(*dict(self.errors)["overloaded"]))
        else:
            yield sse(self._response([{"text": ""}], finishReason=_FINISH.get(say.end, "STOP")))
