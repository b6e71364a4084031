"""Gates judge a wave by Prometheus's metrics. `spec.py` has their keys, and `look.py` their findings."""
