"""Schedules: checking, changing and firing them, and following what they start."""
