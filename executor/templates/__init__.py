"""What templates run on: the sandbox, its limits, and the quoting of values."""
