"""Signed notices to the destinations that the project file allows."""
