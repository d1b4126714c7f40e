"""An MCP server that keeps notes in a SQLite file: `python -m threadkeep.demo.notes_server FILE`."""

import sqlite3
import sys
from pathlib import Path
from typing import Annotated

from pydantic import Field

from threadkeep.upstream.mcp_server import FastMCP, ToolAnnotations, ToolError

STARTER_NOTES = {
    "welcome": "This agent keeps notes. It asks before it deletes one.",
    "groceries": "Oat milk, lemons, rye bread.",
    "ideas": "Ask to delete a note, kill the server, start it again, and only then approve.",
}

Title = Annotated[str, Field(description="The note's title", pattern=r"\S", max_length=200)]


def open_notes(file: Path) -> sqlite3.Connection:
    """SQLite, because every server process has a child of its own on the same file."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    db = sqlite3.connect(file, isolation_level=None)
    with db:
        db.execute("BEGIN IMMEDIATE")
        if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'notes'").fetchone():
            db.execute("CREATE TABLE notes (title TEXT PRIMARY KEY COLLATE NOCASE, text TEXT NOT NULL)")
            db.executemany("INSERT INTO notes VALUES (?, ?)", STARTER_NOTES.items())
    return db


def build_server(db: sqlite3.Connection) -> FastMCP:
    """The tools are async because mcp 2 runs others in threads, and `db` belongs to this one."""
    server = FastMCP("notes", log_level="WARNING")
    read_only = ToolAnnotations(readOnlyHint=True)

    def listing() -> str:
        titles = [f"- {title}" for (title,) in db.execute("SELECT title FROM notes ORDER BY rowid")]
        return "\n".join(["Your notes:", *titles]) if titles else "You have no notes."

    def missing(title: str) -> ToolError:
        return ToolError(f'There is no note "{title}".\n{listing()}')

    @server.tool(annotations=read_only, structured_output=False)
    async def list_notes() -> str:
        """List the titles of all notes."""
        return listing()

    @server.tool(annotations=read_only, structured_output=False)
    async def read_note(title: Title) -> str:
        """Read the text of one note."""
        if row := db.execute("SELECT text FROM notes WHERE title = ?", [title.strip()]).fetchone():
            return str(row[0])
        raise missing(title)

    @server.tool(annotations=ToolAnnotations(destructiveHint=False), structured_output=False)
    async def add_note(title: Title, text: Annotated[str, Field(description="What the note says")]) -> str:
        """Add a note under a title that no other note has."""
        # It never overwrites: that would be a way to delete without approval.
        if not db.execute("INSERT OR IGNORE INTO notes VALUES (?, ?)", [title.strip(), text]).rowcount:
            raise ToolError(f'There is already a note "{title}". Choose another title.')
        return f'Added the note "{title}".'

    @server.tool(annotations=ToolAnnotations(destructiveHint=True), structured_output=False)
    async def delete_note(title: Title) -> str:
        """Delete one note for good."""
        if not db.execute("DELETE FROM notes WHERE title = ?", [title.strip()]).rowcount:
            raise missing(title)
        return f'Deleted the note "{title}".'

    return server


if __name__ == "__main__":
    build_server(open_notes(Path(sys.argv[1]))).run()
