"""Metrics (`metrics.py`), traces (`tracing.py`) and log lines (`logs.py`).

The three are independent, so open the one that you need.
"""
