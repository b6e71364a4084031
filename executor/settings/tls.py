"""Builds the TLS context of outgoing HTTP requests from the settings."""

import ssl

from executor.domain.errors import BadInput
from executor.net.http.client import trusting
from executor.settings import Settings


def tls_of(settings: Settings) -> ssl.SSLContext | None:
    if settings.client_key and not settings.client_cert:
        raise BadInput("client_key is set, but client_cert is not.")
    try:
        tls = trusting(settings.ca_file)
    except OSError as error:
        raise BadInput(f"ca_file {settings.ca_file} cannot be used: {error}") from None
    if settings.client_cert is None:
        return tls
    tls = tls or ssl.create_default_context()
    try:
        # With no password, OpenSSL would ask for one on the terminal.
        tls.load_cert_chain(settings.client_cert, settings.client_key, password="")
    except OSError as error:
        raise BadInput(
            f"client_cert {settings.client_cert} cannot be used: {error}. "
            "It must be PEM, and contain an unencrypted key unless client_key does."
        ) from None
    return tls
