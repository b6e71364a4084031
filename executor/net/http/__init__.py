"""Outgoing HTTP, for steps, discovery, tenant lists, webhooks and `executor.ack`. It is not public."""
