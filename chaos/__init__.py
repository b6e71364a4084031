"""Runs Executor under faults, and checks it against its targets' logs. See chaos/README.md."""
