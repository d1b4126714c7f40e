"""Assistants: a hosted graph, with settings, under an id."""
