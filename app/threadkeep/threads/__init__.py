"""Threads: their rows, their lock, and their exported form."""
