"""Checks a plan, and reports all its problems at once.

Open `plan.py` first. It calls the other files, each of which checks one part of the plan.
"""
