"""Plan files and tenant files."""
