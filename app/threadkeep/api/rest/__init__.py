"""The REST API of LangGraph's servers, and our routes for approvals and operators."""
