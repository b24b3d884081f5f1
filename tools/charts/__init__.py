"""Charts of what the seven scripts write."""
