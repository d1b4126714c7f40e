"""Runs, and the only code that changes the status of a run or a thread."""
