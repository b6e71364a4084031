"""What is done with events: delivery, replay, archives and export."""
