"""The commands behind scripts/benchmark."""
