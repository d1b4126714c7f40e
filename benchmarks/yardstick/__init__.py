"""One set of graphs, one client and one baseline, for any server of the LangGraph HTTP API."""
