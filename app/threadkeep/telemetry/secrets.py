"""The values of a server's secrets, and text without them."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote

from pydantic import BaseModel, SecretStr

from threadkeep.settings.secrets import is_secret

HIDDEN = "***"
# Anything shorter would match ordinary text.
_SHORTEST = 6
_LONGEST_URL = 4096
_URL_PASSWORD = r"(://[!$-.0-9;=?-~]{0,200}:)([!$-.0-;=?-~]{1,500})(?=@)"
# The token must have a digit, or "Bearer tokens" would lose a word.
_BEARER = r"(Bearer )((?=[\w.~+/=-]{0,200}\d)[\w.~+/=-]{8,})"
_PARAMETER = r"([?& ](?:\w{0,20}[_-])?(?:password|api_?key|token|secret)=)([\w.~+/=%-]+)"
_CREDENTIALS = [re.compile(pattern, re.ASCII) for pattern in (_URL_PASSWORD, _BEARER, _PARAMETER)]
_URL_PASSWORD_IN_BYTES = re.compile(_URL_PASSWORD.encode())


def configured_secrets(*sections: BaseModel) -> set[str]:
    """Those of the settings, the project file and the environment."""
    return {*secrets_in(sections), *secrets_in(os.environ)}


def secrets_in(value: Any, name: str = "") -> Iterator[str]:
    """What has a secret's name, and the passwords in URLs."""
    if isinstance(value, SecretStr):
        value = value.get_secret_value()
    if isinstance(value, str):
        for pattern in _CREDENTIALS:
            for _, password in pattern.findall(value, 0, _LONGEST_URL):
                yield from (password, unquote(password))
        # `__` marks what is internal, which must not be stored, but isn't a credential.
        if is_secret(name) and not name.startswith("__"):
            yield value
    elif isinstance(value, BaseModel | Mapping):
        for key, item in (vars(value) if isinstance(value, BaseModel) else value).items():
            yield from secrets_in(item, str(key))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from secrets_in(item, name)


class Scrubber:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        spellings = set()
        for secret in secrets:
            if len(secret) >= _SHORTEST:
                spellings |= {secret, repr(secret)[1:-1]}
                with suppress(UnicodeEncodeError):
                    spellings.add(quote(secret, safe=""))
        # Longest first: one secret may contain another.
        self.secrets = sorted(spellings, key=len, reverse=True)

    def suspects(self, text: str) -> bool:
        """A quick test. If it is false, `scrub` would change nothing."""
        return "://" in text or "=" in text or "Bearer " in text or any(map(text.__contains__, self.secrets))

    def scrub(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, HIDDEN)
        for pattern in _CREDENTIALS:
            text = pattern.sub(rf"\1{HIDDEN}", text)
        return text

    def mask(self, data: bytes) -> bytes:
        """Keeps the length, and so keeps an encoding such as msgpack valid."""
        for secret in self.secrets:
            # A password such as "postgres" may also be the name of a field or a class.
            if len(secret) >= 16 or (len(secret) >= 8 and not secret.isalpha()):
                encoded = secret.encode(errors="replace")
                data = data.replace(encoded, b"*" * len(encoded))
        return _URL_PASSWORD_IN_BYTES.sub(lambda match: match[1] + b"*" * len(match[2]), data)
