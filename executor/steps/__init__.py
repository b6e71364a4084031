"""The contract of a step, the built-in step types, custom steps, and service discovery."""
