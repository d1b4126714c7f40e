"""What model calls cost, who spent it, and the cap on that."""
