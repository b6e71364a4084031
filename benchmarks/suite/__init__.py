"""Contains one module for each workload.

A module has `ROUNDS`, its default number of rounds, and `measure(rounds, scale)`, which prints the figures.
Each runs in a process of its own, where EXECUTOR_REDIS_URL names a fresh Redis.
"""
