"""Signs people in. `Authorization: Bearer NAME` is that person, and a request without it is Ann's."""

from typing import NamedTuple

from langgraph_sdk import Auth

auth = Auth()


class Employee:
    identity = "object"
    permissions = ("chat",)
    office = "Oslo"

    def may_read(self):
        return False


class Pair(NamedTuple):
    identity: str
    office: str


OTHER_FORMS = {
    "scoped": (["read", "write"], {"identity": "scoped", "permissions": ["own"]}),
    "scoped-name": (["read"], "scoped-name"),
    "name": "name",
    "object": Employee(),
    "pair": Pair("pair", "Oslo"),
}


@auth.authenticate
async def authenticate(authorization: str | None, request, path_params):
    name = (authorization or "Bearer ann").removeprefix("Bearer ")
    if name == "stranger":
        raise Auth.exceptions.HTTPException(401, "Who?")
    if name == "in-the-request":
        name = f"{request.method} {[*path_params.values()]} {await request.json()}"
    permissions = ["admin"] if name == "root" else ["chat"]
    return OTHER_FORMS.get(name) or {"identity": name, "permissions": permissions, "team": {"id": 7}}


@auth.on.crons.search
async def tell_what_a_handler_sees(ctx, value):
    if ctx.user.identity == "scoped":
        raise Auth.exceptions.HTTPException(403, f"{ctx.permissions} {ctx.user.permissions}")
    return ctx.user.may_read() if ctx.user.identity == "object" else None
