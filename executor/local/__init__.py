"""The Redis servers and worker processes that Executor starts by itself."""
