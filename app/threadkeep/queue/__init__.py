"""Jobs, the workers' heartbeats, and the fence that keeps a replaced worker from writing."""
