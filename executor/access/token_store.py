"""Stores tokens and the dashboard's sessions in Redis, under the digests of their secrets."""

from executor.access.tokens import TokenView
from executor.domain.errors import NotFound, Refused
from executor.domain.view import moment
from executor.ledger.codec import Codec, Stored
from executor.ledger.connection import Connection, millis

TOKEN = Codec(Stored[TokenView], nulls=True)


class TokenStore:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._key = connection, connection.key

    def create(self, digest: str, token: TokenView) -> None:
        if not self._connection.run(
            "access/tokens/create", name=token.name, digest=digest, token=TOKEN.encode(token)
        ):
            raise Refused(f"A token is already named {token.name}. Revoke it, or choose another name.")

    def revoke(self, name: str) -> TokenView:
        with self._connection.redis() as client:
            digest = client.hget(self._key("tokens", "names"), name)
            stored = digest and client.hget(self._key("tokens"), digest)
        if not stored:
            raise NotFound(f"There is no token {name!r}.")
        self._connection.run("access/tokens/revoke", name=name, digest=digest)
        return TOKEN.decode(stored)

    def all(self) -> list[TokenView]:
        with self._connection.redis() as client:
            stored = dict(client.hscan_iter(self._key("tokens"), count=1000))
        return sorted(map(TOKEN.decode, stored.values()), key=lambda token: token.name)

    def valid(self, digest: str) -> TokenView | None:
        """Returns the token with this digest, unless it is unknown or has expired."""
        with self._connection.redis() as client:
            stored = client.hget(self._key("tokens"), digest)
        if not stored:
            return None
        token = TOKEN.decode(stored)
        has_expired = token.expires_at and token.expires_at <= moment(self._connection.now())
        return None if has_expired else token

    def sign_in(self, session: str, token: str, seconds: float) -> None:
        """Stores a session that acts as a token. Both are given as digests."""
        self._connection.run("access/tokens/sign_in", session=session, token=token, ttl=millis(seconds))

    def token_of(self, session: str) -> str | None:
        """Returns the digest of the session's token, or None if the session has ended."""
        with self._connection.redis() as client:
            return client.get(self._key("session", session)) or None

    def sign_out(self, session: str) -> None:
        with self._connection.redis() as client:
            client.delete(self._key("session", session))
