"""The runner and the autograder."""
