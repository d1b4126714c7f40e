"""Runs MCP servers, keeps them healthy and offers their tools."""
