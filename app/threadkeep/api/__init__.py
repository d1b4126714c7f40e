"""HTTP: one file a resource, and no SQL."""
