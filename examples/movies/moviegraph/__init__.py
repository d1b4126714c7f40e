"""A graph of users, movies and ratings: its loader, its MCP server and a skill."""
