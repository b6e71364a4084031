"""Tells people through Apprise when a plan needs them, stops or ends."""
