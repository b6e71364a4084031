"""Tokens for the HTTP API and the dashboard. Only their hashes are stored."""

import hashlib
from datetime import datetime
from secrets import token_urlsafe

from executor.domain.access import Role
from executor.domain.view import View


class TokenView(View):
    name: str
    role: Role
    tenants: list[str] | None
    queues: list[str] | None
    account: str | None
    created_at: datetime
    created_by: str
    expires_at: datetime | None


class NewTokenView(TokenView):
    # The secret. It is not stored, so it cannot be shown again.
    token: str


def new_secret() -> str:
    """Returns a new token's secret. Its prefix lets secret scanners recognise it."""
    return f"exe_{token_urlsafe(32)}"


def digest_of(secret: str) -> str:
    """Hashes a secret. It has 256 random bits, so it needs neither a salt nor a slow hash."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
