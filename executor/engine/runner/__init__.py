"""What a worker does with one stage."""
