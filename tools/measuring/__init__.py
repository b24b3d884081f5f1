"""Accuracy, speed and load, as docs/ reports them."""
