"""Compares what the ledger stores with a copy that was rebuilt from events, and swaps such a copy in."""
