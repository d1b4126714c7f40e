"""What `threadkeep serve` hosts when there is no project file."""
