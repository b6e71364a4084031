"""Redis Sentinel: its URL, who the primary is, connections that follow it, and waiting for its replicas."""
