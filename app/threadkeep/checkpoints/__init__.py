"""LangGraph's PostgreSQL saver, extended to batch its writes and to store messages and large values once."""
