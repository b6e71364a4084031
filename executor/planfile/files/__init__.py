"""Reads YAML and JSON files within the size limits, keeping line numbers for messages.

Open `plan.py` first. It reads a plan file with `document.py`, and then the tenant file that the plan names.
"""
