"""Requests and replies, as the docs at /docs show them."""
