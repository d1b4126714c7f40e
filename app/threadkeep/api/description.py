"""The OpenAPI document behind /docs: the API, the project's own routes, and how to sign in."""

from functools import cache
from typing import Any

import structlog
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from starlette.applications import Starlette
from starlette.schemas import BaseSchemaGenerator

from threadkeep.settings.access import AuthConfig
from threadkeep.wire import Json

log = structlog.get_logger(__name__)

_SCHEMES = {
    "key": {"type": "apiKey", "in": "header", "name": "x-api-key"},
    "token": {"type": "http", "scheme": "bearer"},
}


def describe(app: FastAPI, own: Starlette | None, auth: AuthConfig | None) -> None:
    of_the_api = app.openapi

    @cache
    def whole() -> Json:
        document = of_the_api()
        # FastAPI's way to keep an app's routes to itself.
        if own is not None and getattr(own, "openapi_url", True):
            try:
                document = _with_own_routes(app, own)
            # A route may declare any class, and Pydantic has many ways to refuse one.
            except Exception:
                log.exception("the routes of http.app can't be described, and are left out of /docs")
        if auth is not None:
            _add_credentials(document, auth)
        return document

    app.openapi = whole  # type: ignore[method-assign]


def _with_own_routes(app: FastAPI, own: Starlette) -> Json:
    # In one go, so that two models with the same name get different ones.
    document = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=[*app.routes, *own.routes]
    )
    # Plain Starlette routes, and those of mounted apps, have no more to tell than this.
    for path, method, endpoint in BaseSchemaGenerator().get_endpoints(own.routes):
        operation = {
            "description": (endpoint.__doc__ or "").strip(),
            "parameters": [
                {"name": name.partition("}")[0], "in": "path", "required": True, "schema": {"type": "string"}}
                for name in path.split("{")[1:]
            ],
            "responses": {"default": {"description": "The route's reply"}},
        }
        document["paths"].setdefault(path, {}).setdefault(method, operation)
    return document


def _add_credentials(document: Json, auth: AuthConfig) -> None:
    """Gives /docs its Authorize button. Not as dependencies, which every request would pay for."""
    given = auth.openapi
    ours: dict[str, Any] = _SCHEMES if auth.api_keys or auth.jwt or not given.security else {}
    schemes = document.setdefault("components", {}).setdefault("securitySchemes", {})
    schemes |= ours | given.security_schemes
    document["security"] = [*given.security, *({name: []} for name in ours)]
    for path, methods in given.paths.items():
        for method, security in methods.items():
            document["paths"].get(path, {}).get(method.lower(), {})["security"] = security
