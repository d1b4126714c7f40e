"""What counts as a secret, and how one is kept out of settings, text and bytes.

Settings lose their secrets by name (`without_secrets`). Text, such as a log line or an exception's message,
loses them by value (`Scrubber`, `scrubbed`).
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache
from itertools import islice
from typing import Any
from urllib.parse import parse_qsl, quote, unquote

from pydantic import BaseModel, SecretStr

HIDDEN = "***"

_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|\W")
_CERTAIN_NAME = re.compile(
    r"secret|password|api_?key(?!_(?:header|name|env|var|id)$)"
    r"|(?:(?:^|_)(?:jwt|bearer|passwd|passphrase|pwd|otp|auth|authorization|credentials?|cookies?|dsn)"
    r"|connection_string|(?:git|gh)\w*_pat|(?:db|smtp|user)_pass"
    r"|(?:access|private|signing|auth|api|refresh|session)_?(?:key|token)s?)(?:_?v?\d+)?$"
)
_LIKELY_NAME = re.compile(r"(?:^|_)(?:key|token)$")
# Likely names of what usually only looks something up, puts it in order, or marks a page or a text.
_LOOKUP_NAME = re.compile(
    r"(?:^|_)(?:(?:sort|order|group|partition|shard|range|primary|foreign|unique|join|row|column|field|index"
    r"|lookup|cache|idempotency|dedupe?|routing|input|output|memory|state|messages?|history|text|content|id"
    r"|metadata|object|s3|file|blob|issue|project|space|translation|tenant|customer)_key"
    r"|(?:page|next|continuation|stop|eos|bos|pad|max)_token)$"
)
_OPAQUE = re.compile(r"(?=.*\d)[A-Za-z0-9+=]{16}|\w{8}(?:-\w{4}){3}-\w{12}")
_INTERNAL_PREFIXES = ("__", "langgraph_auth_")

_URL_PASSWORD_SHAPE = r"(://[\w!$-.;=?-~]{0,200}:)([\w!#-.:;=?-~]{1,500})(?=@)"
# In bytes only ASCII counts, since the others may be an encoding's structure.
_URL_PASSWORD = f"(?u:{_URL_PASSWORD_SHAPE})"
# The token must have a digit, or "Bearer tokens" would lose a word.
_BEARER = r"(Bearer )((?=[\w.~+/=-]{0,200}\d)[\w.~+/=-]{8,})"
_PARAMETER = r"([?& ](?:\w{0,20}[_-])?(?:password|api_?key|token|secret)=)([\w.~+/=%-]+)"
_JWT = r"(\b)(eyJ[\w-]{8,2000}\.[\w-]{4,}\.[\w-]+)"
_CREDENTIALS = [re.compile(pattern, re.ASCII) for pattern in (_URL_PASSWORD, _BEARER, _PARAMETER, _JWT)]
_URL_PASSWORD_IN_BYTES = re.compile(_URL_PASSWORD_SHAPE.encode())
# The whole value, not a part: a prompt that quotes such a thing is still a prompt.
_CREDENTIAL_VALUE = re.compile(
    rf"[\w+]+{_URL_PASSWORD}|(?:{_BEARER}|{_JWT})$|(?:\w+=\S* )*password=|-----BEGIN [A-Z ]*PRIVATE KEY"
    r"|\w+://\S*[?&](?:password|api_?key|(?:access_)?token|(?:client_)?secret)="
    r"|(?:[sr]k[-_]|gh[pousr]_|xox[abp]-)[\w-]{0,40}[A-Za-z0-9]{20}[\w-]*$",
    re.ASCII,
)
_URL_DETAILS = re.compile(
    r"(?<=://)[^/\s]+(?=@)|(?<=Bearer )[\w.~+/=-]+|(/[^\s?'\"]{0,200}\?)[^\s'\"]*=[^\s'\"]*"
)
_LONGEST_SEARCHED = 4096
# A shorter value also occurs inside ordinary words.
_SHORTEST = 6
_MOST_SECRETS_OF_A_RUN = 100


def is_secret(name: str, value: Any, *, surely: bool = False) -> bool:
    """Whether a setting is a secret: its name says so, or its value has the form of a credential.

    `surely`: a name that only ends in `key` or `token` isn't enough, unless the value is opaque too.
    """
    if type(value) is list:
        return any(is_secret(name, item, surely=surely) for item in [None, *value] if type(item) is not list)
    text = value if type(value) is str else ""
    if _CREDENTIAL_VALUE.match(text, 0, _LONGEST_SEARCHED):
        return True
    is_certain, is_likely, is_lookup = _read_name(name)
    if type(value) is bool or (name.lower() == "pwd" and text.startswith("/")):
        return False
    return is_certain or (is_likely and bool(not (surely or is_lookup) or _OPAQUE.search(text, 0, 200)))


@lru_cache(maxsize=1024)
def _read_name(name: str) -> list[bool]:
    words = _WORD_BREAK.sub("_", name).lower()
    return [bool(pattern.search(words)) for pattern in (_CERTAIN_NAME, _LIKELY_NAME, _LOOKUP_NAME)]


def without_secrets(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Also leaves out LangGraph's internal keys, and those that hold the user's credentials."""
    return {
        name: _without_nested(value)
        for name, value in settings.items()
        if not (str(name).startswith(_INTERNAL_PREFIXES) or is_secret(str(name), value))
    }


def _without_nested(value: Any) -> Any:
    if type(value) is list:
        return [_without_nested(item) for item in value]
    return without_secrets(value) if type(value) is dict else value


def with_secrets_hidden(value: Any, name: str = "") -> Any:
    """For JSON that is stored: HIDDEN stands for each secret in it, and for each text that holds one."""
    if value and (is_secret(name, value, surely=True) or (type(value) is str and scrubbed(value) != value)):
        return HIDDEN
    if type(value) is list:
        return [with_secrets_hidden(item, name) for item in value]
    if type(value) is dict:
        return {key: with_secrets_hidden(item, str(key)) for key, item in value.items()}
    return value


def keeping_secrets(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Replies leave secrets out, so a client that sends back what it read must not erase them."""
    shown = without_secrets(old)
    merged = {name: value for name, value in old.items() if name not in shown}
    for name, value in new.items():
        both_nest = name in shown and isinstance(value, dict) and isinstance(old[name], dict)
        merged[name] = keeping_secrets(old[name], value) if both_nest else value
    return merged


def configured_secrets(*sections: BaseModel) -> set[str]:
    """The secret values of the settings, the project file and the environment."""
    return set(secrets_in([*sections, os.environ]))


def secrets_in(value: Any, name: str = "", *, surely: bool = False, nested: bool = False) -> Iterator[str]:
    """The secret values in some settings. With `nested`, all that lies below a secret's name counts."""
    if isinstance(value, SecretStr):
        value = value.get_secret_value()
    if isinstance(value, BaseModel | Mapping):
        inherits = nested and is_secret(name, value)
        for key, item in (vars(value) if isinstance(value, BaseModel) else value).items():
            yield from secrets_in(item, name if inherits else str(key), surely=surely, nested=nested)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from secrets_in(item, name, surely=surely, nested=nested)
    elif type(value) in (str, int):
        yield from _credentials_in(text := str(value))
        # Of a URL under a harmless name, only the credentials count.
        if is_secret(name, "" if "://" in text else value, surely=surely):
            yield text


def secret_arguments(value: Any, name: str = "") -> Iterator[str]:
    """Only where the name leaves no doubt: among a tool's arguments, a `key` or `token` is often an id."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from secret_arguments(item, str(key))
    elif isinstance(value, list):
        for item in value:
            yield from secret_arguments(item, name)
    elif isinstance(value, str) and is_secret(name, "", surely=True):
        yield value


def _credentials_in(text: str) -> Iterator[str]:
    for pattern in _CREDENTIALS:
        for _, credential in pattern.findall(text, 0, _LONGEST_SEARCHED):
            yield from (credential, unquote(credential))


class Scrubber:
    """Takes secrets out of text: those that it was told of, and whatever has the form of a credential."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._shown_as: dict[str, str] = {}
        self._add(dict.fromkeys(secrets, HIDDEN), _SHORTEST)

    def __bool__(self) -> bool:
        return bool(self._shown_as)

    @property
    def longest(self) -> int:
        return len(next(iter(self._shown_as), ""))

    def add_variables(self, variables: Mapping[str, str], shortest: int) -> None:
        """Show each value as `${NAME}`, which still tells the reader what to fix. Its parts count too."""
        for name, value in variables.items():
            parts = [value, *map(str.strip, value.splitlines()), *_credentials_in(value)]
            if value.lower().startswith(("bearer ", "basic ", "token ")):
                parts.append(value.partition(" ")[2])
            if "://" in value:
                parts += [item for _, item in parse_qsl(value.partition("?")[2])]
            self._add(dict.fromkeys(parts, f"${{{name}}}"), shortest)

    def _add(self, secrets: Mapping[str, str], shortest: int) -> None:
        shown_as = dict(self._shown_as)
        for secret, label in secrets.items():
            if len(secret) >= shortest and secret.lower() not in ("true", "false"):
                shown_as[secret] = shown_as[repr(secret)[1:-1]] = label
                with suppress(UnicodeEncodeError):
                    shown_as[quote(secret, safe="")] = label
        # Longest first: one secret may contain another.
        self._shown_as = dict(sorted(shown_as.items(), key=lambda item: -len(item[0])))

    def suspects(self, text: str) -> bool:
        """A quick test. If it is false, `scrub` would change nothing."""
        return any(map(text.__contains__, ("://", "=", "Bearer ", "eyJ", "...", *self._shown_as)))

    def scrub(self, text: str) -> str:
        for secret, label in self._shown_as.items():
            if len(secret) >= _SHORTEST:
                text = text.replace(secret, label)
                # Pydantic quotes the two ends of a long value.
                for size in range(min(len(secret), 40), _SHORTEST, -1) if "..." in text else ():
                    text = text.replace(f"{secret[:size]}...", f"{label}...").replace(
                        f"...{secret[-size:]}", f"...{label}"
                    )
            elif secret in text:
                text = label.join(re.split(rf"(?<!\w){re.escape(secret)}(?!\w)", text))
        for pattern in _CREDENTIALS:
            text = pattern.sub(rf"\1{HIDDEN}", text)
        return text

    def mask(self, data: bytes) -> bytes:
        """As `scrub`, but keeps the length, and so keeps an encoding such as msgpack valid."""
        for secret in self._shown_as:
            # A short plain word, such as the password "postgres", may also be the name of a field.
            if len(secret) >= 16 or (len(secret) >= 8 and not secret.isalpha()):
                encoded = secret.encode(errors="replace")
                data = data.replace(encoded, b"*" * len(encoded))
        return _URL_PASSWORD_IN_BYTES.sub(lambda match: match[1] + b"*" * len(match[2]), data)


# Process-wide, as logging is.
_of_the_process = Scrubber()
_of_the_run: ContextVar[Scrubber | None] = ContextVar("threadkeep_run_secrets", default=None)


def hide_in_this_process(secrets: Iterable[str]) -> None:
    global _of_the_process
    _of_the_process = Scrubber(secrets)


def hide_in_this_context(*settings: Any) -> None:
    """Have `scrubbed` hide the secrets among a caller's settings, in the current run or request."""
    _of_the_run.set(Scrubber(islice(secrets_in(settings, nested=True), _MOST_SECRETS_OF_A_RUN)))


def scrubbed(text: str) -> str:
    """The text without the secrets of the process and of the current run."""
    of_the_run = _of_the_run.get()
    return _of_the_process.scrub(of_the_run.scrub(text) if of_the_run else text)


def described(error: BaseException | None) -> str:
    """An exception's type and text, for a reply or an event."""
    return f"{type(error).__name__}: {scrubbed(str(error))}"


def needs_scrubbing(text: str) -> bool:
    """A quick test. If it is false, `scrubbed` would change nothing."""
    return bool(_of_the_run.get()) or _of_the_process.suspects(text)


def without_url_details(text: str) -> str:
    """For text that goes to a model: without any URL's user or query, or any bearer token."""
    return _URL_DETAILS.sub(rf"\1{HIDDEN}", text)
