"""Puts the guard around the tools of a graph whose code has never heard of it."""
