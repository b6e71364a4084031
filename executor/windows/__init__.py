"""Windows and freezes, which say when a tenant may start."""
