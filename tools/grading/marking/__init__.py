"""Marks what a script wrote, and writes the feedback."""
