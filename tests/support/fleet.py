"""Defines the webhook secret (NEW) and the caller's `traceparent` (CALLER) that several tests share."""

import base64

NEW = f"whsec_{base64.b64encode(b'n' * 32).decode()}"
CALLER = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
