"""What people do to plans and Tasks, and what a plan does by itself. None of it needs a worker to hold."""
