"""What people do to plans and Tasks, and what a plan does by itself. Any process may do it."""
