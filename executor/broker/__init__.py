"""Celery moves the work. Its messages are only hints: the ledger says what is true."""
