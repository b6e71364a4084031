"""The rules of Plans, Tasks and Schedules, with their states and events. Nothing here does I/O."""
