"""The server process: it loads a project, builds the parts, listens, and drains."""
