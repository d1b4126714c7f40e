"""The parameters of A2A's methods. As in ProtoJSON, a field goes by its name in either case style."""

import base64
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, AwareDatetime, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from threadkeep.api.models import Body
from threadkeep.api.sizes import Attached, Few, StateValues
from threadkeep.runs.pushing import PushTarget

_CONTENTS = ("text", "raw", "url", "data")
_STATES = ("UNSPECIFIED", "SUBMITTED", "WORKING", "COMPLETED", "FAILED", "CANCELED", "INPUT_REQUIRED")
_STATES_BY_NUMBER = tuple(f"TASK_STATE_{name}" for name in (*_STATES, "REJECTED", "AUTH_REQUIRED"))


def _standard_base64(given: str) -> str:
    """ProtoJSON also allows the URL-safe alphabet and no padding, which models' providers don't."""
    text = "".join(given.split()).replace("-", "+").replace("_", "/").rstrip("=")
    text += "=" * (-len(text) % 4)
    base64.b64decode(text, validate=True)
    return text


def _state_named(given: Any) -> str | None:
    name = _STATES_BY_NUMBER[given] if type(given) is int and 0 <= given < len(_STATES_BY_NUMBER) else given
    if name not in _STATES_BY_NUMBER:
        raise ValueError(f"it must be one of {', '.join(_STATES_BY_NUMBER[1:])}")
    return None if name == _STATES_BY_NUMBER[0] else str(name).removeprefix("TASK_STATE_").lower()


Id = Annotated[str, Field(max_length=255, pattern=r"^[^\x00]*$")]
RequiredId = Annotated[Id, Field(min_length=1)]
HistoryLength = Annotated[int | None, Field(ge=0)]
HeaderValue = Annotated[str, Field(max_length=8192, pattern=r"^([!-~]([ -~]*[!-~])?)?$")]


class Params(Body):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)


class Part(Params):
    text: str | None = None
    raw: Annotated[str, AfterValidator(_standard_base64)] | None = None
    url: str | None = None
    data: StateValues = None
    filename: str = ""
    media_type: str = ""

    @model_validator(mode="after")
    def _holds_one_thing(self) -> Self:
        if sum(getattr(self, name) is not None for name in _CONTENTS) != 1:
            raise ValueError("a part has exactly one of `text`, `raw`, `url` and `data`")
        return self


class Message(Params):
    message_id: RequiredId
    role: Literal["ROLE_USER", 1]
    parts: Annotated[Few[Part], Field(min_length=1)]
    context_id: Id = ""
    task_id: Id = ""
    metadata: Attached = Field({})


class Authentication(Params):
    scheme: Annotated[HeaderValue, Field(min_length=1)]
    credentials: HeaderValue = ""


class PushConfig(Params):
    id: Id = ""
    url: Annotated[str, Field(max_length=8192)]
    token: HeaderValue = ""
    authentication: Authentication | None = None

    def target(self, id_if_none: str) -> PushTarget:
        auth = self.authentication
        scheme, credentials = (auth.scheme, auth.credentials) if auth else (None, None)
        return PushTarget(self.id or id_if_none, self.url, self.token, scheme, credentials)


class SendConfiguration(Params):
    task_push_notification_config: PushConfig | None = None
    history_length: HistoryLength = None
    return_immediately: bool = False


class SendMessage(Params):
    message: Message
    configuration: SendConfiguration = SendConfiguration()
    metadata: Attached = Field({})


class OfTask(Params):
    id: RequiredId
    history_length: HistoryLength = None


class ListTasks(Params):
    context_id: Id = ""
    status: Annotated[str | None, BeforeValidator(_state_named)] = None
    page_size: int = Field(50, ge=1, le=100)
    page_token: Id = ""
    history_length: HistoryLength = None
    status_timestamp_after: AwareDatetime | None = None
    include_artifacts: bool = False


class OfPushConfigs(Params):
    task_id: RequiredId


class OfPushConfig(OfPushConfigs):
    id: RequiredId


class NewPushConfig(PushConfig, OfPushConfigs):
    pass
