"""Jobs, the leases of the workers that hold them, and the fence that both make."""
