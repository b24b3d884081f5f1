"""Manages a class: its download, its saved results, appeals and the gradebook."""
