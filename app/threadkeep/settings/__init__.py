"""What the operator tells us: the environment and the project file."""
