"""What was done to a plan, and the report that people attach to a change ticket."""
