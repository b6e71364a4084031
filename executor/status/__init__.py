"""What callers can see of plans and Tasks, and of what a plan would do."""
