"""Step types that users write."""
