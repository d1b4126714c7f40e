"""Signs people in. `Authorization: Bearer NAME` is that person, and a request without it is Ann's."""

from langgraph_sdk import Auth

auth = Auth()


@auth.authenticate
async def authenticate(authorization: str | None):
    name = (authorization or "Bearer ann").removeprefix("Bearer ")
    return {"identity": name, "permissions": ["admin"] if name == "root" else ["chat"]}
