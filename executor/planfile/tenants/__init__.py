"""Reads tenant lists from files and URLs."""
