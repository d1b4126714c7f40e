"""Graphs written in Python: importing them, and opening one for a run."""
