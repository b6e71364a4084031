"""Connections to other servers. Nothing here knows about plans.

Open `redis_url.py` first: every connection to Redis gets its options there. `failover.py` and `sentinel/`
keep connections on the primary. `http/` is the one HTTP client.
"""
