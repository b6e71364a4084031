"""Outgoing HTTP, for steps, discovery, tenant lists and `executor.ack`. It is not public."""
