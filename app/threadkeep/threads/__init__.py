"""Threads and what they are waiting for: records and their SQL."""
