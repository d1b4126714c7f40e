"""A run from its spec, through admission, to its end. Only this package changes a run's status."""
