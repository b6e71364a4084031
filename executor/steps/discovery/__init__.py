"""Finds the instances of the services that steps name."""
