"""What a model's error means: whether to change the request, to try again, or to give up and say why.

Each provider's package has errors of its own, and one inside a stream has no status. So an error is read
for its status, its code and its words, wherever they are.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

import httpx
from langchain_core import exceptions
from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr

from threadkeep.agent.provider_traits import name_of, provider_of
from threadkeep.errors import ThreadkeepError
from threadkeep.pacing import backoff, retry_after
from threadkeep.secrets import Scrubber

LONGEST_WAIT = 60.0

Kind = Literal[
    "overflow",
    "no_credit",
    "no_key",
    "bad_key",
    "filtered",
    "denied",
    "not_found",
    "rejected",
    "timeout",
    "unreachable",
    "passing",
    "lasting",
]


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


_OVERFLOW = _words(
    r"exceed_context_size|context[_ ]length[_ ]exceeded|maximum (context|model|prompt) length"
    r"|exceed\w* (the )?(model's )?(available |maximum )?context|(prompt|input) is too long"
    r"|input token count.*exceeds|too large for model|reduce the length of the messages"
)
# Not "check your plan and billing", which Gemini also says of a limit for one minute.
_NO_CREDIT = _words(
    r"insufficient[_ ](quota|balance|credits)|credit balance is too low|billing_(error|hard_limit)"
    r"|credits are depleted|credit_balance_exhausted"
)
_NO_KEY = _words(r"could not resolve authentication method|no API key|unable to locate credentials")
_BAD_KEY = _words(
    r"API_KEY_INVALID|API key not valid|pass a valid API key|UnrecognizedClientException"
    r"|InvalidSignatureException|ExpiredToken|invalid API key"
)
_FILTERED = _words(
    r"content_filter|content_policy_violation|ResponsibleAIPolicyViolation|content exists risk"
    r"|(input|prompt) was flagged|content filter being triggered"
)
_UNKNOWN_MODEL = _words(
    r"model_not_found|(invalid|unknown|no such) model|model\b.{0,80}\b(not found|not exist)"
    r"|model identifier is invalid|not a valid model"
)
# Local servers say this with a 500, OpenRouter with a 404, and some packages before they send anything.
_ATTACHMENT = _words(
    r"(image|audio|video|file) input|(unsupported|unrecognized|unknown) (message )?(content|part|block|image)"
    r"|blocks? of type|(decode|process|load) (the )?image|image: unknown format|base64"
)
_REASONING = _words(r"signature|thinking|reasoning|encrypted")
# What errors inside a stream are called, for the status that they would have had.
_STATUS_BY_NAME = {
    _words(
        r"overloaded_error|\bapi_error|serviceUnavailableException|(internalServer|modelStreamError)Exc"
    ): 503,
    _words(r"rate_limit_(error|exceeded)|throttlingException"): 429,
    _words(r"invalid_request_error|validationException"): 400,
}
_RETRY_INFO = _words(r"""retryDelay['"]?: ?['"]([\d.]+)s""")


class ModelFailed(ThreadkeepError):
    """No model could answer. The text is fit for callers and logs: it holds no key."""


@dataclass(frozen=True)
class Fault:
    kind: Kind
    reason: str
    """Fit for callers and logs."""
    wait: float = 0
    """How long the provider asks us to wait."""
    share_that_fits: float = 0.6
    """How much of an overflowing request to send next, leaving room for the reply."""
    blames_reasoning: bool = False
    is_unexplained: bool = False
    """It has no status, so it may be the provider's package that can't take the request."""

    @classmethod
    def read(cls, error: Exception, model: BaseChatModel) -> "Fault":
        said = " ".join(f"{cause} {getattr(cause, 'body', None) or ''}" for cause in _causes(error))
        status = _status(error, said)
        kind = _kind(error, status, said)
        return cls(
            kind,
            _reason(kind, error, model),
            _retry_after(error, said),
            _share_that_fits(error),
            blames_reasoning=_REASONING.search(said) is not None,
            is_unexplained=status is None and isinstance(error, ValueError | TypeError | LookupError),
        )

    def retry_delay(self, retries_made: int, first_delay: float) -> float | None:
        """Seconds to wait, or None if the fault won't pass, or not soon enough."""
        if self.kind not in ("passing", "timeout", "unreachable") or self.wait > LONGEST_WAIT:
            return None
        return max(backoff(retries_made, first_delay, LONGEST_WAIT), self.wait)


def _kind(error: Exception, status: int | None, said: str) -> Kind:
    if status == 402 or _NO_CREDIT.search(said):
        return "no_credit"
    if status == 429:
        return "passing"
    if isinstance(error, exceptions.ContextOverflowError) or status == 413 or _OVERFLOW.search(said):
        return "overflow"
    if status == 401 or isinstance(error, exceptions.ModelAuthenticationError) or _BAD_KEY.search(said):
        return "bad_key"
    if status is None and _NO_KEY.search(said):
        return "no_key"
    if status in (None, 400, 403) and _FILTERED.search(said):
        return "filtered"
    if status == 403 or isinstance(error, exceptions.ModelPermissionDeniedError):
        return "denied"
    if _ATTACHMENT.search(said):
        return "rejected"
    is_unknown = (status or 0) < 500 and _UNKNOWN_MODEL.search(said)
    if status == 404 or isinstance(error, exceptions.ModelNotFoundError) or is_unknown:
        return "not_found"
    if status in (400, 415, 422) or isinstance(error, exceptions.ModelInvalidRequestError | UnicodeError):
        return "rejected"
    if status is not None:
        return "passing" if status in (408, 409, 424) or status >= 500 else "lasting"
    # By name, since the SDKs use httpx, httpx2, aiohttp and urllib3.
    names = " ".join(kind.__name__ for cause in _causes(error) for kind in type(cause).__mro__)
    if "Timeout" in names:
        return "timeout"
    if isinstance(error, httpx.TransportError) or re.search("Connection|ProtocolError|ClientPayload", names):
        return "unreachable"
    is_final = isinstance(error, exceptions.ModelError) and not error.is_retryable
    return "lasting" if is_final or isinstance(error, NotImplementedError) else "passing"


def _reason(kind: Kind, error: Exception, model: BaseChatModel) -> str:
    scrub, url = Scrubber(_secrets(model)).scrub, _base_url(model)
    # OpenAI's SDK has no words for the list that Gemini sends.
    body = getattr(error, "body", None)
    words = f"{error} {body}" if isinstance(body, list) and "message" not in str(error) else str(error)
    said = scrub(words or type(error).__name__)[:500].rstrip(". ")
    credentials = provider_of(model).credentials
    # What a provider says about a bad key is left out: it often quotes a part of the key.
    reasons = {
        "no_key": f"has no API key. Set api_key, or {credentials}",
        "bad_key": f"rejected the API key. Check api_key, or {credentials}",
        "denied": "denied access. Check that the API key may use this model",
        "no_credit": f"has no credit left ({said}). Add some to the provider's account",
        "not_found": f"was not found ({said}). Check the model's name and base_url",
        "overflow": f"has no room for even the shortest request ({said}). "
        "Shorten the prompt or list fewer tools",
        "timeout": "did not answer in time. Raise the model's timeout if it is just slow",
        "unreachable": "could not be reached, or broke the connection. "
        "Check base_url, and that its server is up",
    }
    where = f" at {scrub(url)}" if url else ""
    return f'Model "{name_of(model)}"{where} {reasons.get(kind, f"failed: {said}")}.'


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(4):
        if error is not None:
            yield error
            error = error.__cause__


def _status(error: Exception, said: str) -> int | None:
    for cause in _causes(error):
        response = getattr(cause, "response", None)
        code = getattr(cause, "code", None)
        for status in (
            getattr(cause, "status_code", None),
            int(code) if str(code).isdecimal() and code else None,
            getattr(response, "status_code", None),
            response.get("ResponseMetadata", {}).get("HTTPStatusCode")
            if isinstance(response, dict)
            else None,
        ):
            if isinstance(status, int) and 400 <= status < 600:
                return status
    if quoted := re.search(r"\(code: ([45]\d\d)\)", said):
        return int(quoted[1])
    return next((status for name, status in _STATUS_BY_NAME.items() if name.search(said)), None)


def _share_that_fits(error: Exception) -> float:
    body = getattr(error, "body", None)
    with suppress(KeyError, TypeError, ZeroDivisionError):
        if isinstance(body, dict):
            return float(min(0.8 * body["n_ctx"] / body["n_prompt_tokens"], 0.8))
    return Fault.share_that_fits


def _retry_after(error: Exception, said: str) -> float:
    for cause in _causes(error):
        response = getattr(cause, "response", None)
        headers = getattr(response, "headers", None) or getattr(cause, "headers", None) or {}
        if seconds := retry_after(headers):
            return seconds
    with suppress(ValueError):
        if asked := _RETRY_INFO.search(said):
            return float(asked[1])
    return 0


def _base_url(model: BaseChatModel) -> str:
    fields = ("azure_endpoint", "api_base", "openai_api_base", "openrouter_api_base", "anthropic_api_url")
    given = (getattr(model, field, None) for field in (*fields, "base_url", "endpoint", "endpoint_url"))
    url = urlsplit(str(next(filter(None, given), "")))
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}" if url.netloc else ""


def _secrets(model: BaseChatModel) -> Iterable[str]:
    for value in vars(model).values():
        if isinstance(value, SecretStr):
            yield value.get_secret_value()
    for headers in (
        getattr(model, "default_headers", None),
        getattr(model, "additional_headers", None),
        (getattr(model, "client_kwargs", None) or {}).get("headers"),
    ):
        for header in (headers or {}).values():
            yield str(header).removeprefix("Bearer ")
