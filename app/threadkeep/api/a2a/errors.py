"""A2A's errors, and the service's refusals as JSON-RPC errors."""

from enum import IntEnum

from pydantic import ValidationError
from starlette.requests import HTTPConnection

from threadkeep import wire
from threadkeep.api.problems import caught
from threadkeep.errors import ThreadkeepError
from threadkeep.wire import Json


class Code(IntEnum):
    """A name is the `reason` that A2A gives that error."""

    JSON_PARSE = -32700
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    INTERNAL_ERROR = -32603
    REFUSED = -32000
    """Ours, for what A2A leaves to HTTP: the reply's status says why."""
    TASK_NOT_FOUND = -32001
    TASK_NOT_CANCELABLE = -32002
    PUSH_NOTIFICATION_NOT_SUPPORTED = -32003
    UNSUPPORTED_OPERATION = -32004
    CONTENT_TYPE_NOT_SUPPORTED = -32005
    VERSION_NOT_SUPPORTED = -32009


_BY_STATUS = {
    404: Code.TASK_NOT_FOUND,
    409: Code.UNSUPPORTED_OPERATION,
    422: Code.INVALID_PARAMS,
    500: Code.INTERNAL_ERROR,
}


class A2aError(ThreadkeepError):
    def __init__(self, code: Code, message: str, status: int = 200, fields: Json | None = None) -> None:
        super().__init__(message)
        self.code, self.status, self.fields = code, status, fields or {}
        self.headers: dict[str, str] = {}

    def shown(self) -> Json:
        info = {
            "@type": "type.googleapis.com/google.rpc.ErrorInfo",
            "reason": self.code.name,
            "domain": "a2a-protocol.org",
            "metadata": {
                name: value if isinstance(value, str) else wire.dumps(value).decode()
                for name, value in self.fields.items()
            },
        }
        return {"code": self.code.value, "message": str(self), "data": [info]}


def as_a2a_error(request: HTTPConnection, error: Exception) -> A2aError:
    """In the words that REST has for it."""
    if isinstance(error, A2aError):
        return error
    problem = caught(request, error)
    code = _BY_STATUS.get(problem.status, Code.REFUSED)
    status = problem.status if code is Code.REFUSED else 200
    made = A2aError(code, problem.message, status, wire.as_plain(problem.fields))
    made.headers = dict(problem.headers)
    return made


def described(error: ValidationError) -> str:
    """Without the values, which may be credentials."""
    return "; ".join(
        f"{'.'.join(map(str, one['loc'])) or 'params'}: {one['msg'].removeprefix('Value error, ')}"
        for one in error.errors()[:5]
    )
