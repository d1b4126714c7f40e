"""Asks the person at the terminal to answer an interrupt."""

import json
from typing import Any

from threadkeep.cli.chat_output import as_json
from threadkeep.cli.terminal import Terminal

_CHOICES = {"y": "approve", "yes": "approve", "n": "reject", "no": "reject", "e": "edit", "r": "respond"}


def answer_to(question: Any, schema: Any, terminal: Terminal) -> Any:
    """The value to resume with. The server judges it."""
    match question:
        case {"type": "tool_approval", "name": str(name)}:
            for key in ("problem", "facts"):
                if question.get(key):
                    terminal.line(f"{key.capitalize()}: {as_json(question[key])}", "yellow")
            return _decide(name, question.get("args"), terminal)
        case {"type": "outcome_unknown", "description": str(description)}:
            terminal.line(f"{description} {as_json(question.get('args', {}))}", "bold yellow")
            while (word := terminal.ask("retry, skip or respond? ").lower()) not in (
                "retry",
                "skip",
                "respond",
            ):
                pass
            return {"type": word} | ({"message": terminal.ask("Its result: ")} if word == "respond" else {})
        case {"action_requests": [*actions]} if all(isinstance(action, dict) for action in actions):
            return {"decisions": [_decide(item.get("name"), item.get("args"), terminal) for item in actions]}
    terminal.line(f"The agent asks: {question if isinstance(question, str) else as_json(question)}", "yellow")
    if schema:
        terminal.line(f"The answer's schema: {as_json(schema)}", "dim")
    while not (answer := terminal.ask("Answer (text or JSON): ")):
        pass
    try:
        return json.loads(answer)
    except ValueError:
        return answer


def _decide(name: str, args: Any, terminal: Terminal) -> dict[str, Any]:
    # From the arguments themselves, not from a description: this is what will run.
    terminal.line(f"Approval needed: {name} {as_json(args)}", "bold yellow")
    while True:
        word = terminal.ask("Run it? [y]es, [n]o, [e]dit, [r]espond: ").lower()
        match _CHOICES.get(word, word):
            case "approve":
                return {"type": "approve"}
            case "reject":
                reason = terminal.ask("Reason (optional): ")
                return {"type": "reject", "message": reason} if reason else {"type": "reject"}
            case "respond":
                return {"type": "respond", "message": terminal.ask("Reply in the tool's place: ")}
            case "edit":
                try:
                    edited = json.loads(terminal.ask("Arguments, as JSON: "))
                except ValueError as error:
                    terminal.line(f"That is not JSON: {error}", "red")
                else:
                    return {"type": "edit", "edited_action": {"name": name, "args": edited}}
