"""Runs a script: gathers a submission, starts it in a sandbox, and serves its streams."""
