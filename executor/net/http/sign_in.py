"""Recognises the address of a sign-in page. HTTP has no mark for one, so this goes by the usual names."""

import re
from urllib.parse import SplitResult, parse_qs, unquote, urlsplit

# A path with such a part is a sign-in page, as `/users/sign_in` and `/wp-login.php` are.
_PAGE = re.compile(r"(?:wp-|service)?(?:log|sign)[-_]?[io]n(?:\.\w+)?")
# A resource may have these words in its path too, so they count only if the path has no others.
_AUTH = r"(?:auth|authenticate|authorize|oauth2?|oidc|openid|saml2?|sso|sessions?/new)"
_AUTH_PATH = re.compile(rf"(?:/{_AUTH})+(?:/start)?/?")
_HOSTS = ("login", "signin", "sso", "auth", "idp")
_SIGNS_OUT = re.compile(r"(?:log|sign)[-_]?(?:out|off)(?:\.\w+)?")


def is_sign_in(location: str, asked: str) -> bool:
    """Tells whether a request for the URL `asked` is being sent to sign in, if it is sent to `location`."""
    try:
        target, origin = urlsplit(location), urlsplit(asked)
    except ValueError:
        return False
    if any(map(_SIGNS_OUT.fullmatch, _parts(origin))):
        return False
    query = parse_qs(target.query)
    if "SAMLRequest" in query or {"client_id", "response_type"} <= query.keys():
        return True
    if target.hostname != origin.hostname and (target.hostname or "").partition(".")[0] in _HOSTS:
        return True
    # A name that the request has too belongs to the resource, as in `/settings/login`.
    new = set(_parts(target)) - set(_parts(origin))
    return any(map(_PAGE.fullmatch, new)) or bool(new - {""} and _AUTH_PATH.fullmatch(target.path.lower()))


def _parts(url: SplitResult) -> list[str]:
    """Returns the parts of the path, and of a single-page app's route such as `/#/login`."""
    return re.split("[/;?]", unquote(f"{url.path}/{url.fragment}").lower())
