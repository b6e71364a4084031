"""Outgoing HTTP, for steps, discovery, tenant lists, webhooks and `executor.ack`.

Open `client.py` first. Nothing here is public.
"""
