"""The `auth`, `approvals` and `webhooks` sections of the project file."""

import base64
from contextlib import suppress
from typing import Any, Self

from pydantic import ConfigDict, Field, HttpUrl, SecretStr, field_validator, model_validator

from threadkeep.settings.base import Duration, Section
from threadkeep.settings.policies import OnMessage

_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


class ApiKey(Section):
    key: SecretStr = Field(min_length=1)
    user: str = Field(min_length=1)
    roles: list[str] = Field([])
    """`approver`, `admin`, and any role that an approval policy names."""


class JwtConfig(Section):
    secret: SecretStr | None = Field(None, min_length=32)
    """For tokens signed with HMAC."""
    jwks_url: HttpUrl | None = None
    """For tokens signed with a public-key algorithm."""
    issuer: str | None = None
    audience: str | None = None
    user_claim: str = "sub"
    roles_claim: str = "roles"
    """A claim's name, or a dotted path such as `realm_access.roles`."""

    @model_validator(mode="after")
    def _one_source_of_keys(self) -> Self:
        if (self.secret is None) == (self.jwks_url is None):
            raise ValueError("give either secret or jwks_url")
        return self


class SpendLimit(Section):
    usd: float = Field(gt=0, le=1e12, allow_inf_nan=False)
    within: Duration = Field(le=3660 * 86400)
    """Counted back from now."""

    def __str__(self) -> str:
        unit, size = next((one for one in _UNITS if self.within % one[1] == 0), _UNITS[-1])
        return f"{self.usd:.10g} USD within {self.within / size:g}{unit}"


class UserLimits(Section):
    requests_per_minute: int | None = Field(None, ge=1)
    """Counted by each process for itself."""
    active_runs: int | None = Field(None, ge=1)
    """Waiting and running, across all replicas."""
    spend: SpendLimit | None = None
    """What each user's model calls may cost, across all replicas."""


Requirements = list[dict[str, list[str]]]


class SecurityDescription(Section):
    """What /docs says about signing in, as OpenAPI writes it. It doesn't change who may."""

    model_config = ConfigDict(extra="ignore")

    security_schemes: dict[str, dict[str, Any]] = Field({}, alias="securitySchemes")
    security: Requirements = Field([])
    paths: dict[str, dict[str, Requirements]] = Field({})
    """By path and method, in place of `security`."""


class AuthConfig(Section):
    api_keys: list[ApiKey] = Field([])
    jwt: JwtConfig | None = None
    path: str | None = None
    """A `langgraph_sdk.Auth` object, as `./auth.py:auth`."""
    limits: UserLimits = UserLimits()
    openapi: SecurityDescription = SecurityDescription()

    @model_validator(mode="after")
    def _someone_can_sign_in(self) -> Self:
        if not (self.api_keys or self.jwt or self.path):
            raise ValueError("give api_keys, jwt or path, or leave auth out")
        if len({entry.key.get_secret_value() for entry in self.api_keys}) < len(self.api_keys):
            raise ValueError("two entries of api_keys have the same key")
        return self


class NoticeTarget(Section):
    url: SecretStr = Field(min_length=1)
    """An Apprise URL, such as the address of a Slack webhook."""
    role: str | None = None
    """Only the approvals that wait for this role; `approver` stands for those that name none. Unset, all."""
    remind_before: Duration | None = None
    """How long before an approval expires it is sent again. Unset, when a quarter of its time is left."""


class ApprovalConfig(Section):
    expires_after: Duration | None = None
    """For interrupts whose policy sets no time. Unset, they wait for ever."""
    require_interrupt_id: bool = False
    """Refuse answers that don't name their interrupt."""
    on_message: OnMessage = "supersede"
    """Where no policy says: whether a new message closes a pending approval, or waits for its decision."""
    keep: Duration | None = None
    """How long decisions outlive their thread. Unset, they are deleted with it."""
    notify: list[NoticeTarget] = Field([])
    """Where people are told of each new approval."""


class WebhookConfig(Section):
    secret: SecretStr = Field(min_length=16)
    """Signs every delivery."""
    approvals: list[HttpUrl] = Field([])
    """Told of every approval that is requested, decided, expired or superseded."""
    runs: list[HttpUrl] = Field([])
    """Told of every finished run."""
    allow: list[HttpUrl] = Field([])
    """A run's own `webhook` must be one of these URLs, or lie below one."""

    @field_validator("secret")
    @classmethod
    def _can_sign(cls, secret: SecretStr) -> SecretStr:
        signing_key(secret)
        return secret


def signing_key(secret: SecretStr) -> bytes:
    """As Standard Webhooks has it. Raises ValueError."""
    text = secret.get_secret_value()
    if not text.startswith("whsec_"):
        return text.encode()
    encoded = text.removeprefix("whsec_").strip().rstrip("=")
    with suppress(ValueError):
        if key := base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True):
            return key
    raise ValueError("what follows whsec_ is not base64. Copy it again, or leave the prefix out")
