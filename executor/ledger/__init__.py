"""The ledger: what is true about every plan, kept in Redis. See docs/architecture.md."""
