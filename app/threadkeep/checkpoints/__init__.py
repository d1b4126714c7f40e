"""LangGraph's PostgreSQL saver, extended to batch its writes and to store each message once."""
