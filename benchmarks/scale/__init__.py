"""Storage, memory and cost as a server fills up, each beside its target."""
