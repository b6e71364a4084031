"""Support for Redis Sentinel.

Open `watch.py` first: it finds the primary. `connection.py` keeps connections on that primary, and
`replicas.py` waits until a write would survive a failover.
"""
