import subprocess
import sys
from pathlib import Path

import pytest

from support.server import clean_env, until

FOLDER = Path(__file__).parents[2] / "examples" / "guarded"


@pytest.mark.long
def test_the_tests_that_it_ships_pass(copy_example, tmp_path):
    folder = copy_example("guarded")
    command = [
        sys.executable,
        "-P",
        "-m",
        "pytest",
        "-p",
        "threadkeep.pytest_plugin",
        f"--basetemp={tmp_path}",
    ]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=115)
    assert "4 passed" in done.stdout, done.stdout
    assert (folder / "payments.log").read_text() == "A1 40\nA1 15\nB2 900\n"


@pytest.mark.long
def test_the_steps_of_its_readme(serve):
    names = ("langgraph.json", "stand_in.py", "support.py", "threadkeep.yaml")
    files = {name: FOLDER / name for name in names}
    assert not [
        name for name, file in files.items() if file.suffix != ".yaml" and "threadkeep" in file.read_text()
    ]
    server = serve(files, env={"BANK_DELAY": "25", "THREADKEEP_LEASE": "1s"})
    payments = server.folder / "payments.log"

    def command(*args, typed=""):
        line = [sys.executable, "-P", "-m", "threadkeep", *args]
        options = {"cwd": server.folder, "env": clean_env(), "capture_output": True, "text": True}
        return subprocess.run(line, input=typed, check=True, timeout=100, **options).stdout

    thread = server.thread()
    server.create_run(thread, "support", "refund 15 for A1")
    until(lambda: payments.exists() and payments.read_text())
    server.kill()
    del server.env["BANK_DELAY"]
    server.start()
    [question] = until(lambda: server.get(f"/threads/{thread}/state")["interrupts"])
    assert question["value"]["type"] == "outcome_unknown"

    typed = ["search sofa", "refund 40 for A1", "refund 900 for B2", "n", "", "refund 900 for B2", "y"]
    said = command("chat", "--url", server.url, typed="\n".join(typed) + "\n")
    assert "B2: a sofa, 900 euros" in said
    assert said.count("Approval needed: refund") == 2
    assert payments.read_text() == "A1 15\nA1 40\nB2 900\n"

    report = command("check")
    assert 'refund: policy "refund" (approval)' in report
    assert "0 faults, 0 warnings" in report
