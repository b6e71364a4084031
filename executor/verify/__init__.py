"""`executor verify`: finds out whether what a plan did to its tenants still holds.

A caller stores a verification (store.py), and each worker's verifier takes its tenants from there
(verifier.py). No Celery message is involved. tenant.py judges one tenant, and reading.py lets it call steps
without changing anything.
"""
