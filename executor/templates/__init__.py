"""Templates: rendering in a sandbox with limits, quoting of values, and keeping secrets out of sight."""
