"""Replay, repair and archives: all that rebuilds a plan from its events.

A replay builds a projection of the plan and its Tasks from the events alone, and compares it with what the
ledger stores. A repair writes the projection over what differs. Start with `replay.py`. `archive/` moves
ended plans to files, and restores them with the same writes.
"""
