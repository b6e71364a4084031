"""Checks a plan, and reports all its problems at once."""
