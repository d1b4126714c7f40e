import sys

import pytest

from threadkeep.errors import ConfigError
from threadkeep.graphs.importing import import_object, prepare_imports
from threadkeep.settings.loader import load_project


@pytest.fixture
def load(write):
    def load(spec: str, dependencies: str = "[]"):
        text = f"dependencies: {dependencies}\ngraphs:\n  a: x:y"
        project = load_project(write("my project/threadkeep.yaml", text))
        prepare_imports(project)
        return import_object(spec, project, ("graphs", "a"))

    return load


@pytest.mark.parametrize(
    ("file", "has_init", "dependencies", "name"),
    [
        ("app/flow.py", True, "[]", "app.flow"),
        ("shop/flow.py", False, "[]", "shop.flow"),
        ("src/shop/flow.py", True, "[.]", "shop.flow"),
        ("libs/shop/flow.py", True, "[./libs/shop]", "shop.flow"),
        ("../shared/flow.py", False, "[../shared, requests]", "flow"),
    ],
)
def test_a_file_is_the_module_that_the_projects_own_imports_get(
    write, load, file, has_init, dependencies, name
):
    path = write(f"my project/{file}", "class State: ...")
    if has_init:
        path.with_name("__init__.py").touch()
    state = load(f"./{file}:State", dependencies)
    assert state.__module__ == name
    assert state is load(f"{name}:State", dependencies)


@pytest.mark.parametrize("folder", [".", "shop", "my-agent", "v1.2", "../elsewhere"])
def test_relative_imports_work_wherever_the_file_lies(write, load, folder):
    write(f"my project/{folder}/parts.py", "made = object()")
    write(f"my project/{folder}/flow.py", "from .parts import made")
    assert load(f"./{folder}/flow.py:made") is load(f"./{folder}/parts.py:made")


def test_a_relative_import_may_climb(write, load):
    write("my project/parts.py", "made = 1")
    write("my project/shop/flow.py", "from ..parts import made")
    assert load("./shop/flow.py:made") == 1


@pytest.mark.parametrize("dependencies", ["[]", "[./one, ./two]"])
def test_files_with_the_same_name_stay_apart_and_run_once(write, load, dependencies):
    for folder in ("one", "two"):
        write(f"my project/{folder}/flow.py", f"made = [{folder!r}]")
    two, one = load("./two/flow.py:made", dependencies), load("./one/flow.py:made", dependencies)
    assert (one, two) == (["one"], ["two"])
    assert load("two/../two/flow.py:made", dependencies) is two


def test_a_file_named_like_a_loaded_module_leaves_that_module_alone(write, load):
    write("my project/json.py", "made = 1")
    assert load("./json.py:made") == 1
    assert not hasattr(sys.modules["json"], "made")


@pytest.mark.parametrize(
    ("spec", "code", "expected"),
    [
        ("./flow.py", "", "as ./file.py:name or package.module:name"),
        ("./gone.py:graph", "", "there is no file my project/gone.py"),
        ("./flow.ts:graph", "", "Only Python can be hosted"),
        ("./flow.py:grpah", "graph = 1", 'nothing named "grpah". Did you mean "graph"?'),
        ("./flow.py:graph", "x = 1\ndef f(:", "my project/flow.py:2: SyntaxError"),
        ("./flow.py:graph", "import json\njson.loads('')", "my project/flow.py:2: JSONDecodeError"),
        ("flow:graph", "import absent", "flow.py:1: ModuleNotFoundError: No module named 'absent'. Install"),
        ("./flow.py:graph", "raise SystemExit(2)", "my project/flow.py:1: SystemExit: 2"),
    ],
)
def test_a_failed_import_names_both_places_and_the_cause(write, load, spec, code, expected):
    write("my project/flow.py", code)
    with pytest.raises(ConfigError, match=r"^my project/threadkeep\.yaml:3: [^\n]+$") as caught:
        load(spec)
    assert expected in str(caught.value)


@pytest.fixture
def libraries(write):
    """A folder on the path, as site-packages is."""
    sys.path.append(str(write("libraries/weather.py", "whose = 'library'").parent))
    write("libraries/cloud/storage.py", "whose = 'library'")
    write("libraries/cloud-1.dist-info/METADATA", "Name: cloud\nVersion: 1")
    write("libraries/cloud-1.dist-info/RECORD", "cloud/storage.py,,")
    write("libraries/only_here/left-over.txt", "")


@pytest.mark.parametrize(
    ("folder", "dependencies"), [("src", "[.]"), ("libs", "[./libs/shop]"), ("libs/shop", "[./libs/shop]")]
)
def test_a_root_that_is_only_guessed_shadows_no_library(write, load, libraries, folder, dependencies):
    write("my project/libs/shop/__init__.py", "")
    for name in ("weather", "cloud", "colorsys", "only_here"):
        write(f"my project/{folder}/{name}.py", "whose = 'project'")
    code = """
        import cloud.storage, colorsys, only_here, weather
        whose = [one.whose for one in (weather, cloud.storage, only_here)], hasattr(colorsys, "whose")
    """
    write("my project/flow.py", code)
    assert load("./flow.py:whose", dependencies) == (["library", "library", "project"], False)
    assert load(f"./{folder}/weather.py:whose", dependencies) == "project"


def test_a_folder_that_the_project_names_goes_before_the_libraries(write, load, libraries):
    write("my project/src/weather.py", "whose = 'project'")
    assert load("weather:whose", "[./src]") == "project"


def test_the_source_of_a_project_wins_over_its_installed_copy(write, load, libraries):
    write("libraries/forecast-1.dist-info/METADATA", "Name: forecast\nVersion: 1")
    write("libraries/forecast-1.dist-info/RECORD", "weather.py,,")
    write("my project/pyproject.toml", '[project]\nname = "forecast"')
    write("my project/src/weather.py", "whose = 'project'")
    assert load("weather:whose") == "project"
