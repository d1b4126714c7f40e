"""A2A 1.0 over JSON-RPC. A context is a thread, and a task is a run with the runs that continue it."""
