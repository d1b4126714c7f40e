"""The chat model for OpenAI and the servers that imitate it, with their quirks handled."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from typing import Any, Literal
from urllib.parse import urlsplit

from langchain_core.messages import AIMessage, BaseMessage
from langchain_openai.chat_models.base import BaseChatOpenAI
from pydantic import Field

from threadkeep.upstream.chat_openai import ChatHooks, WholeStreamChatOpenAI
from threadkeep.wire import Json

REASONING = "reasoning_content"
"""The key of `additional_kwargs` where LangChain and its clients look for reasoning text."""
DETAILS = "reasoning_details"
"""OpenRouter's signed reasoning."""
MOST_TOOLS_AT_OPENAI = 128

_FRAGMENTS = "reasoning_fragments"
_CAME_AS_REASONING = "came_as_reasoning"
_CALL_EXTRAS = "call_extras"
_EXTRA = "extra_content"
# Google's own stand-in, for a call that Gemini didn't make.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
# DeepSeek's own names. Others who host its models, as "deepseek-r1-distill-…", may refuse its fields.
_DEEPSEEK = re.compile(r"deepseek-(chat|reasoner|v\d)")
_MISTRAL = re.compile(r"(mi[sx]|magis|minis|devs|codes|pix)tral", re.IGNORECASE)
_MISTRAL_ID = re.compile(r"[a-zA-Z0-9]{9}")


def is_openai(base_url: str | None) -> bool:
    return base_url is None or (urlsplit(base_url).hostname or "").endswith((".openai.com", ".azure.com"))


def is_at_openai(model: object) -> bool:
    return isinstance(model, BaseChatOpenAI) and is_openai(getattr(model, "api_base", model.openai_api_base))


class Quirks(ChatHooks):
    """A mixin. Whatever a server signs or reasons goes back to it as it came."""

    def before_sending(self, payload: Json, messages: Callable[[], list[BaseMessage]]) -> None:
        if "max_completion_tokens" in payload and not is_openai(self.openai_api_base):
            # Servers that don't know the newer name ignore it, and write without limit.
            payload["max_tokens"] = payload.pop("max_completion_tokens")
        replies = [sent for sent in payload["messages"] if sent["role"] == "assistant"]
        if not replies:
            return
        mode = getattr(self, "send_reasoning", "auto")
        for message, sent in zip(messages(), payload["messages"], strict=True):
            if sent["role"] == "assistant":
                _return_reasoning(message.additional_kwargs, sent, mode)
        name, url = self.model_name.lower(), self.openai_api_base or ""
        # DeepSeek and Gemini refuse a reply without theirs, such as a summary or another model's.
        is_deepseek = _DEEPSEEK.match(name) or "deepseek.com" in url
        if mode != "never" and (is_deepseek or any(REASONING in sent for sent in replies)):
            for sent in replies:
                sent.setdefault(REASONING, "")
        first_calls = [sent["tool_calls"][0] for sent in replies if sent.get("tool_calls")]
        if (
            name.startswith("gemini")
            or "googleapis.com" in url
            or any(_EXTRA in call for call in first_calls)
        ):
            for call in first_calls:
                call.setdefault(_EXTRA, _UNSIGNED)
        if _MISTRAL.search(name + url):
            _use_mistral_ids(payload["messages"])

    def before_parsing(self, reply: Json) -> None:
        for call in reply.get("tool_calls") or []:
            call["function"]["name"] = call["function"].get("name") or ""
            call["function"]["arguments"] = _object_or_unparsable(call["function"].get("arguments"))

    def after_parsing(self, reply: Json, message: BaseMessage) -> None:
        extras = message.additional_kwargs
        text = reply.get(REASONING) or reply.get("reasoning")
        if text and isinstance(text, str):
            extras[REASONING] = text
            if not reply.get(REASONING):
                extras[_CAME_AS_REASONING] = True
        if refusal := reply.get("refusal"):
            extras["refusal"] = refusal
        # Wrapped, because LangChain would join the fragments that share an index by joining every field.
        if isinstance(details := reply.get(DETAILS), list) and details:
            extras[_FRAGMENTS] = [{"fragment": one} for one in details if isinstance(one, dict)]
        calls = reply.get("tool_calls") or []
        if signed := [{"call": call.get("id"), _EXTRA: call[_EXTRA]} for call in calls if call.get(_EXTRA)]:
            extras[_CALL_EXTRAS] = signed


class CompatibleModel(Quirks, WholeStreamChatOpenAI):
    send_reasoning: Literal["auto", "never", "turn", "always"] = "auto"
    # Headers often hold keys, and callbacks are given the model's repr or its serialized form.
    default_headers: Mapping[str, str] | None = Field(default=None, repr=False)

    @classmethod
    def is_lc_serializable(cls) -> bool:
        return False


def with_whole_details(reply: AIMessage) -> AIMessage:
    """The reply with its streamed `reasoning_details` as an unstreamed response would have had them."""
    extras = dict(reply.additional_kwargs)
    if _FRAGMENTS in extras:
        extras[DETAILS] = _joined([one["fragment"] for one in extras.pop(_FRAGMENTS)])
    elif isinstance(extras.get(DETAILS), list):
        extras[DETAILS] = [_with_one_format(one) for one in extras[DETAILS]]
    else:
        return reply
    return reply.model_copy(update={"additional_kwargs": extras})


def _joined(fragments: list[Json]) -> list[Json]:
    whole: list[Json] = []
    for fragment in fragments:
        last = whole[-1] if whole else {}
        is_same = all(last.get(key) == fragment.get(key) for key in ("type", "index"))
        if not (whole and is_same) or last.get("signature") or "data" in fragment:
            whole.append(dict(fragment))
            continue
        texts = {
            key: (last.get(key) or "") + fragment[key] for key in ("text", "summary") if fragment.get(key)
        }
        last |= {key: value for key, value in fragment.items() if value} | texts
    return whole


def _with_one_format(detail: Any) -> Any:
    """ChatOpenRouter's stream repeats the format once for each fragment."""
    if isinstance(detail, dict) and (once := re.fullmatch(r"(.+?)\1+", str(detail.get("format")))):
        return {**detail, "format": once[1]}
    return detail


def _return_reasoning(extras: Json, sent: Json, mode: str) -> None:
    if details := extras.get(DETAILS):
        sent[DETAILS] = details
    elif mode != "never" and (text := extras.get(REASONING)):
        sent["reasoning" if mode == "auto" and extras.get(_CAME_AS_REASONING) else REASONING] = text
    calls = {call["id"]: call for call in sent.get("tool_calls") or []}
    for signed in extras.get(_CALL_EXTRAS, []) if calls else []:
        # Gemini signs the first call, whose id we may have had to replace.
        calls.get(signed["call"], sent["tool_calls"][0])[_EXTRA] = signed[_EXTRA]


def _use_mistral_ids(messages: list[Json]) -> None:
    for message in messages:
        for holder, key in [
            (message, "tool_call_id"),
            *((call, "id") for call in message.get("tool_calls", [])),
        ]:
            if holder.get(key) and not _MISTRAL_ID.fullmatch(holder[key]):
                holder[key] = hashlib.sha256(holder[key].encode()).hexdigest()[:9]


def _object_or_unparsable(arguments: object) -> str:
    """ChatOpenAI reports unparsable arguments as an invalid call, but raises on JSON that is no object."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    return text if not text.strip() or text.lstrip().startswith("{") else f"arguments: {text}"
