"""A Schedule: when it fires, and what became of each firing."""
