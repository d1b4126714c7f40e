"""Rules of the package's layout that import-linter can't state."""

import ast
import importlib
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "app" / "threadkeep"
TREES = {path.relative_to(PACKAGE): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}
UPSTREAM = ("langgraph", "langchain", "mcp")
# LangChain documents these as the methods that a subclass supplies.
MEANT_FOR_SUBCLASSES = {"_run", "_arun", "_generate", "_stream", "_llm_type"}


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name not in ("_replace", "_asdict")


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_package_that_is_imported_is_declared():
    def normal(name):
        return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", name)[0]).lower()

    declared = set(
        map(normal, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    )
    homes = packages_distributions()
    tops = {name.partition(".")[0] for tree in TREES.values() for name in imports(tree)}

    def importers(module):
        found = {
            path
            for path, tree in TREES.items()
            for name in imports(tree)
            if f"{name}.".startswith(f"{module}.")
        }
        return sorted(map(str, found))

    # The files that need pytest are reached only through pytest itself.
    assert importers("pytest") == ["pytest_plugin.py", "testing/verdict.py"]
    assert importers("threadkeep.testing.verdict") == ["pytest_plugin.py"]
    foreign = tops - sys.stdlib_module_names - {"threadkeep", "pytest"}
    assert [top for top in sorted(foreign) if not declared & set(map(normal, homes[top]))] == []


def test_only_upstream_uses_the_private_names_of_langgraph_langchain_and_mcp():
    found = []
    for path, tree in TREES.items():
        if path.parts[0] == "upstream":
            continue
        theirs = [name for name in imports(tree) if name.startswith(UPSTREAM)]
        found += [f"{path}: {name}" for name in theirs if any(map(is_private, name.split(".")))]
        used = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
        defined = {
            node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        }
        found += [f"{path}: {name}" for name in (used | defined) & private_names_of_bases(path, tree)]
        # Of another object than ours, it is theirs unless this very file gives it a value.
        ours = defined | {
            node.attr
            for node in ast.walk(tree)
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        }
        found += [
            f"{path}: {ast.unparse(node)}"
            for node in ast.walk(tree)
            if isinstance(node, ast.Attribute) and is_private(node.attr) and node.attr not in ours
            if ast.unparse(node.value) not in ("self", "super()", "os")
        ]
    assert found == []


def private_names_of_bases(path, tree):
    names = [node.name for node in tree.body if isinstance(node, ast.ClassDef) and node.bases]
    module = names and importlib.import_module(".".join(["threadkeep", *path.with_suffix("").parts]))
    bases = [
        base
        for name in names
        for base in getattr(module, name).__mro__
        if base.__module__.startswith(UPSTREAM)
    ]
    return {name for base in bases for name in vars(base) if is_private(name)} - MEANT_FOR_SUBCLASSES
