"""An agent's `prompt: {file: …}`."""

import os
import re
from pathlib import Path
from typing import Any

from threadkeep.errors import ConfigError
from threadkeep.settings.document import Location, Source, read_text, shown

_LIKE_A_PATH = re.compile(
    r"(?:\.{1,2}|~|[a-z]:)[/\\]\S+|\S+\.(?:md|mdx|markdown|txt|prompty?|j2|jinja2?|tmpl|ya?ml|xml|py(?::\w+)?)",
    re.IGNORECASE,
)


def read_prompts(data: dict[str, Any], source: Source) -> tuple[list[Path], list[str]]:
    """Put each file's text in its place in `data`, so that an agent's version follows the text.

    Returns the files, and a warning for each prompt whose author seems to have meant a file.
    """
    files, warnings = [], []
    agents = data.get("agents")
    for name, agent in agents.items() if isinstance(agents, dict) else ():
        prompt, place = agent.get("prompt") if isinstance(agent, dict) else None, ("agents", name, "prompt")
        if isinstance(prompt, dict):
            files.append(_file_named(prompt, source, place))
            agent["prompt"] = _text_of(files[-1], source, place)
        elif isinstance(prompt, str) and _looks_like_a_path(prompt.strip(), source, place):
            advice = (
                "To have Python make the text, use dynamic_prompt."
                if re.search(r"\.py(:\w+)?$", prompt)
                else f"To send the file's text, write prompt: {{file: {prompt.strip()}}}"
            )
            warnings.append(source.at(place, f"the prompt looks like a path, and is sent as it is. {advice}"))
    return files, warnings


def _file_named(prompt: dict[str, Any], source: Source, place: Location) -> Path:
    name = prompt.get("file")
    if len(prompt) != 1 or not isinstance(name, str) or "\0" in name:
        raise ConfigError(source.at(place, "write the prompt as text, or as {file: ./prompt.md}"))
    return source.beside((*place, "file"), name)


def _text_of(file: Path, source: Source, place: Location) -> str:
    try:
        text = read_text(file)
    except ConfigError as error:
        raise ConfigError(source.at(place, str(error))) from None
    if not text.strip() or "\0" in text:
        raise ConfigError(source.at(place, f"{shown(file)} is {'not text' if text.strip() else 'empty'}"))
    return text


def _looks_like_a_path(prompt: str, source: Source, place: Location) -> bool:
    # Not Path.is_file(), which raises for a name that is too long.
    return "\0" not in prompt and bool(
        _LIKE_A_PATH.fullmatch(prompt) or os.path.isfile(source.beside(place, prompt))
    )
