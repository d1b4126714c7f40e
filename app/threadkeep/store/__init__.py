"""Long-term memory: items by namespace and key, which outlive threads."""
