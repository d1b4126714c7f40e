"""Approvals: every question that a graph asks, who may answer it, and what came of it."""
