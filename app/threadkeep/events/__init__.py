"""The durable log of what runs stream, and how its readers hear of more."""
