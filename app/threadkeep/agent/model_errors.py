"""What a model's error means: whether to shorten the request, to try again, or to give up and say why."""

import re
import time
from collections.abc import Iterable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from urllib.parse import urlsplit

import httpx
from langchain_core import exceptions
from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr

from threadkeep.errors import ThreadkeepError
from threadkeep.pacing import backoff
from threadkeep.secrets import Scrubber

LONGEST_WAIT = 60.0

_OVERFLOW = re.compile(
    r"exceed_context_size|context[_ ]length[_ ]exceeded|maximum (context|model|prompt) length"
    r"|exceed\w* (the )?(model's )?(available |maximum )?context|(prompt|input) is too long"
    r"|input token count.*exceeds|too large for model|reduce the length of the messages",
    re.IGNORECASE,
)
_UNKNOWN_MODEL = re.compile(
    r"model_not_found|(invalid|unknown|no such) model|model\b.{0,80}\b(not found|not exist)", re.IGNORECASE
)


class ModelFailed(ThreadkeepError):
    """No model could answer. The text is fit for callers and logs: it holds no key."""


def name_of(model: BaseChatModel) -> str:
    return str(getattr(model, "model_name", None) or getattr(model, "model", None) or type(model).__name__)


def is_overflow(error: Exception) -> bool:
    if isinstance(error, exceptions.ContextOverflowError) or _status(error) == 413:
        return True
    return _status(error) != 429 and _OVERFLOW.search(f"{error} {getattr(error, 'body', '')}") is not None


def share_that_fits(error: Exception) -> float:
    """How much of an overflowing request to send next, leaving room for the reply."""
    body = getattr(error, "body", None)
    with suppress(KeyError, TypeError, ZeroDivisionError):
        if isinstance(body, dict):
            return float(min(0.8 * body["n_ctx"] / body["n_prompt_tokens"], 0.8))
    return 0.6


def retry_delay(error: Exception, retries_made: int, first_delay: float) -> float | None:
    """Seconds to wait, or None if the error won't pass, or not soon enough."""
    if not _may_pass(error):
        return None
    asked = _retry_after(error)
    return max(backoff(retries_made, first_delay, LONGEST_WAIT), asked) if asked <= LONGEST_WAIT else None


def reason_for(error: Exception, model: BaseChatModel) -> str:
    status, url = _status(error), _base_url(model)
    scrub = Scrubber(_secrets(model)).scrub
    said = scrub(str(error) or type(error).__name__)[:500].rstrip(". ")
    # What a provider says about a bad key is left out: it often quotes a part of the key.
    if status == 401 or isinstance(error, exceptions.ModelAuthenticationError):
        reason = "rejected the API key. Check api_key, or OPENAI_API_KEY"
    elif status == 403 or isinstance(error, exceptions.ModelPermissionDeniedError):
        reason = "denied access. Check that the API key may use this model"
    elif status == 404 or isinstance(error, exceptions.ModelNotFoundError) or _UNKNOWN_MODEL.search(said):
        reason = f"was not found ({said}). Check the model's name and base_url"
    elif is_overflow(error):
        reason = f"has no room for even the shortest request ({said}). Shorten the prompt or list fewer tools"
    elif isinstance(error, exceptions.ModelTimeoutError | TimeoutError | httpx.TimeoutException):
        reason = "did not answer in time. Raise the model's timeout if it is just slow"
    elif isinstance(error, exceptions.ModelConnectionError | httpx.TransportError):
        reason = "could not be reached, or broke the connection. Check base_url, and that its server is up"
    else:
        reason = f"failed: {said}"
    where = f" at {scrub(url)}" if url else ""
    return f'Model "{name_of(model)}"{where} {reason}.'


def _status(error: Exception) -> int | None:
    status = getattr(error, "status_code", None)
    return status if isinstance(status, int) else None


def _may_pass(error: Exception) -> bool:
    if getattr(error, "code", None) == "insufficient_quota":
        return False
    if (status := _status(error)) is not None:
        return status in (408, 409, 429) or status >= 500
    if isinstance(error, exceptions.ModelError):
        return error.is_retryable
    return not isinstance(error, NotImplementedError)


def _retry_after(error: Exception) -> float:
    headers = getattr(getattr(error, "response", None), "headers", None) or {}
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return float(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return 0


def _base_url(model: BaseChatModel) -> str:
    url = urlsplit(str(getattr(model, "openai_api_base", None) or getattr(model, "base_url", None) or ""))
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}" if url.netloc else ""


def _secrets(model: BaseChatModel) -> Iterable[str]:
    for value in vars(model).values():
        if isinstance(value, SecretStr):
            yield value.get_secret_value()
    for header in (getattr(model, "default_headers", None) or {}).values():
        yield str(header).removeprefix("Bearer ")
