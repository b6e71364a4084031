"""Tokens, what a limited caller may see and do, and the audit log."""
