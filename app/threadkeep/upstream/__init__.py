"""Every private or version-dependent name of LangGraph, LangChain and the MCP SDK that we rely on.

When a new release of one of them breaks us, the change belongs here.
"""
