"""Looks at a wave's gates in Prometheus, and judges what they show."""
