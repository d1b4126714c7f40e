"""An assistant's agent card."""

from threadkeep.api import plain_text
from threadkeep.api.routing import Call
from threadkeep.assistants.records import Assistant
from threadkeep.wire import Json

VERSION = "1.0"
_TEXT_AND_DATA = ["text/plain", "application/json"]
_FILES = ["image/*", "audio/*", "video/*", "application/pdf"]
_SCHEMES = {
    "bearer": {"httpAuthSecurityScheme": {"scheme": "Bearer"}},
    "apiKey": {"apiKeySecurityScheme": {"location": "header", "name": "x-api-key"}},
}


async def agent_card(call: Call, assistant: Assistant, url: str) -> Json:
    schema = await call.service.assistants.input_schema(call.caller, assistant)
    talks, fields = plain_text.takes_messages(schema), plain_text.fields_of(schema)
    description = assistant.description or f'The assistant "{assistant.name}".'
    how = "" if talks or not fields else f" It takes a data part with these fields: {', '.join(fields)}."
    skill = {"id": assistant.graph_id, "name": assistant.name, "description": description + how}
    card = {
        "name": assistant.name,
        "description": description,
        "version": str(assistant.version),
        "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": VERSION}],
        "capabilities": {"streaming": True, "pushNotifications": call.service.tasks.can_push},
        "defaultInputModes": _TEXT_AND_DATA + (_FILES if talks else []),
        "defaultOutputModes": _TEXT_AND_DATA,
        "skills": [{**skill, "tags": [assistant.graph_id]}],
    }
    if call.api.authenticator.enabled:
        either: list[Json] = [{"schemes": {name: {"list": []}}} for name in _SCHEMES]
        card |= {"securitySchemes": _SCHEMES, "securityRequirements": either}
    return card
