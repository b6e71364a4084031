"""Tells people through Apprise when a plan needs them, stops or ends.

Start with `notification.py`. A notification is a subscription whose events are put into words as they leave
the feed: `facts.py` reads what was true then, and `wording.py` says it. `receiver.py` sends the message.

A plan's last event speaks for all that led to it, so one incident gives one message. `stalls.py` covers the
plan that has stopped and does not end, and `holds.py` the gate that flaps.
"""
