"""Data for the scripts: synthetic records and live posts."""
