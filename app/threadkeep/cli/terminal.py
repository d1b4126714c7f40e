"""Printing text that came from a model, a tool or a server."""

import re

from rich.console import Console

# Control codes can rewrite the screen, and direction overrides can make one argument look like another.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


class Terminal:
    def __init__(self) -> None:
        self._console = Console()
        self._in_mid_line = False

    def write(self, text: str, style: str | None = None) -> None:
        if text:
            encoding = self._console.encoding
            printable = harmless(text).encode(encoding, "backslashreplace").decode(encoding)
            self._console.out(printable, style=style, highlight=False, end="")
            self._in_mid_line = not text.endswith("\n")

    def end_line(self) -> None:
        if self._in_mid_line:
            self.write("\n")

    def line(self, text: str, style: str | None = None) -> None:
        self.end_line()
        self.write(f"{text}\n", style)

    def ask(self, prompt: str) -> str:
        """Raises EOFError when the input ends."""
        self.end_line()
        self._in_mid_line = True
        answer = input(prompt)
        # A terminal echoes the Enter key; a pipe doesn't.
        self._in_mid_line = not self._console.is_terminal
        return answer.strip()
