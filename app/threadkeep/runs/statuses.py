"""A run's statuses. It imports nothing of LangGraph, so that the pytest plugin can use it."""

from typing import Literal

RunStatus = Literal["pending", "running", "success", "error", "timeout", "interrupted"]
UNFINISHED = "runs.status IN ('pending', 'running')"
