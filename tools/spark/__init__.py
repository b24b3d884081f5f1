"""Setting up, starting and ending Spark."""
