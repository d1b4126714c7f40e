"""The assistant's tools. The model reads their names, docstrings and annotations."""

from typing import Annotated

from langchain_core.tools import ToolException, tool

Title = Annotated[str, "The note's title"]

# In memory, so a restart brings this note back and loses the others. Put your own data here.
notes = {"welcome": "Edit tools.py to give the assistant your own tools."}


@tool
def list_notes() -> str:
    """List the titles of all notes."""
    return ", ".join(notes) or "There are no notes."


@tool
def read_note(title: Title) -> str:
    """Read the text of one note."""
    if title not in notes:
        raise ToolException(f'There is no note "{title}".')
    return notes[title]


@tool
def add_note(title: Title, text: Annotated[str, "What the note says"]) -> str:
    """Add a note under a title that no other note has."""
    if title in notes:
        raise ToolException(f'There is already a note "{title}".')
    notes[title] = text
    return f'Added the note "{title}".'


@tool
def delete_note(title: Title) -> str:
    """Delete one note for good."""
    if notes.pop(title, None) is None:
        raise ToolException(f'There is no note "{title}".')
    return f'Deleted the note "{title}".'
