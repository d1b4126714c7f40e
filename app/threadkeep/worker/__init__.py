"""Executes runs, logs what they stream, and does the timed background work."""
