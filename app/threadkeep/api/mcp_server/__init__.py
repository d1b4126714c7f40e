"""The Model Context Protocol at /mcp, where each assistant is a tool."""
