"""Moves ended plans to files, and restores them."""
