"""Threadkeep: a self-hosted server for threaded LangGraph agents."""
