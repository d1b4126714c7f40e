"""Prints the commands, settings and Python API of the Threadkeep that runs it, as JSON.

Every release's Python runs this file, so it may import only what they all have.
"""

import argparse
import importlib.util
import inspect
import json

import threadkeep
from threadkeep.cli.entry import build_parser
from threadkeep.settings.env import Settings


def describe_parser(parser):
    """Its commands, flags and arguments, as the JSON Schema of an object that has them as keys."""
    properties, required = {}, []
    positionals = [action for action in parser._actions if not action.option_strings]
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            properties |= {name: describe_parser(command) for name, command in action.choices.items()}
            continue
        names = action.option_strings or [f"argument {positionals.index(action) + 1}"]
        schema = {"type": "boolean" if action.nargs == 0 else "string"}
        if action.choices:
            schema["enum"] = list(action.choices)
        if action.default is not None:
            schema["default"] = str(action.default)
        properties |= dict.fromkeys(names, schema)
        required += names[:1] if action.required else []
    return {"properties": properties, "required": required}


def describe_settings():
    """A JSON Schema whose keys are the names of the variables."""
    schema = Settings.model_json_schema(by_alias=False)
    prefix = Settings.model_config["env_prefix"]
    schema["properties"] = {
        (field.validation_alias or f"{prefix}{name}").upper(): schema["properties"][name]
        for name, field in Settings.model_fields.items()
    }
    return schema


def describe_name(value):
    if inspect.isclass(value):
        # Its other bases aren't public, so no program may rely on them.
        public = [base for base in value.__mro__ if base.__module__ == "builtins"]
        traits = [f"a subclass of {base.__name__}" for base in public]
        _, *parameters = inspect.signature(value.__init__).parameters.values()
    else:
        traits = ["async" if inspect.iscoroutinefunction(value) else "sync"]
        parameters = inspect.signature(value).parameters.values()
    return {"traits": traits, "parameters": [_describe_parameter(one) for one in parameters]}


def describe_testing():
    """The pytest plugin's names, in the releases that have it. Only the fixture makes a Harness."""
    if importlib.util.find_spec("threadkeep.testing") is None:
        return {}
    testing = importlib.import_module("threadkeep.testing")
    names = {name: getattr(testing, name) for name in testing.__all__}
    members = {name: one for name, one in vars(names.pop("Harness")).items() if not name.startswith("_")}
    names |= {f"Harness.{name}": getattr(one, "fget", one) for name, one in members.items()}
    return {f"testing.{name}": describe_name(value) for name, value in names.items()}


def _describe_parameter(parameter):
    default = None if parameter.default is parameter.empty else repr(parameter.default)
    return {"name": parameter.name, "kind": parameter.kind.name, "default": default}


if __name__ == "__main__":
    surface = {
        "installed_at": threadkeep.__file__,
        "commands": describe_parser(build_parser()),
        "settings": describe_settings(),
        "api": {name: describe_name(getattr(threadkeep, name)) for name in threadkeep.__all__}
        | describe_testing(),
    }
    print(json.dumps(surface))
