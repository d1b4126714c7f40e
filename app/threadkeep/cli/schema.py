"""`threadkeep schema`."""

import json
from argparse import Namespace

from threadkeep.settings.project import Project


def run(args: Namespace) -> int:
    print(json.dumps(Project.model_json_schema(), indent=2))
    return 0
