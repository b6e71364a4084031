"""Turns what a user wrote into a plan that can run, or into a list of problems."""
