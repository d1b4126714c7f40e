"""Keys of langgraph.json that Threadkeep has no use for."""

from typing import Any

from threadkeep.errors import nearest
from threadkeep.settings.document import Location, Source
from threadkeep.settings.mistakes import dotted
from threadkeep.settings.shape import Shape

_BUILD_ONLY = (
    "$schema",
    "_INTERNAL_docker_tag",
    "api_version",
    "base_image",
    "dockerfile_lines",
    "image_distro",
    "keep_pkg_tools",
    "node_version",
    "pip_config_file",
    "pip_installer",
    "python_version",
    "source",
)

_UNSUPPORTED: dict[Location, tuple[str, ...]] = {
    (): ("encryption", "priority", "ui", "ui_config"),
    ("auth",): ("cache", "disable_studio_auth"),
    ("checkpointer",): ("backend", "path"),
    ("checkpointer", "serde"): ("pickle_fallback",),
    ("http",): (),
    ("store",): ("path",),
    ("store", "ttl"): ("omit_expired",),
    ("webhooks",): ("env_prefix", "headers", "url"),
}


def drop_foreign_keys(data: dict[str, Any], source: Source, shape: Shape) -> list[str]:
    """Remove them from `data`. Returns a warning for each one that would change how a server behaves."""
    for key in _BUILD_ONLY:
        data.pop(key, None)
    auth = data.get("auth")
    # Studio gets no way around auth here, so this asks for what is so already.
    is_so = (
        [("auth", "disable_studio_auth")]
        if isinstance(auth, dict) and auth.get("disable_studio_auth")
        else []
    )
    dropped = _drop(data, (), shape, lenient=source.path.name == "langgraph.json")
    dropped = [place for place in dropped if place not in is_so]
    if isinstance(auth, dict) and list(auth) == ["openapi"]:
        dropped.append(("auth", "openapi"))
        del data["auth"]
    idle = sorted(dropped, key=source.line)
    return [source.at(place, f"{dotted(place)} is not supported, and has no effect") for place in idle]


def _drop(section: dict[str, Any], location: Location, shape: Shape, *, lenient: bool) -> list[Location]:
    dropped: list[Location] = []
    for key, value in list(section.items()):
        place = (*location, key)
        # That format keeps growing, so there a key that is like none of ours is no typing mistake.
        # Under auth it always counts as one: a guard that is silently missing is worse than no start.
        is_newer = lenient and location != ("auth",) and not nearest(key, shape.fields)
        if key in _UNSUPPORTED[location] or is_newer:
            dropped.append(place)
            del section[key]
        elif place in _UNSUPPORTED and isinstance(value, dict) and value:
            dropped += _drop(value, place, shape.child(key), lenient=lenient)
            if not value:
                del section[key]
    return dropped
