"""HTTP locations: the restrictions that a caller puts on their requests.

A restriction is stored in the location's fragment, which is never sent to a server. It therefore
follows the location to every thread, Ray task and stored job that reads it.
"""

import ipaddress
import re
import socket
from collections.abc import Iterable
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, unquote, urlencode

from chaptering.core.errors import ErrorCode, InputError
from chaptering.core.redaction import strip_secrets

if TYPE_CHECKING:
    from httpx2 import URL

# Servers differ in how often they decode a path, and in whether `\` and `;` end a segment.
_PARENT_SEGMENT_PATTERN = re.compile(r"[/\\]\.\.(?:[/\\;\x00]|$)")


def is_url(location: str) -> bool:
    """Return whether `location` is an `http://` or `https://` URL."""
    return location[:8].lower().startswith(("http://", "https://"))


def restrict_url(url: str, allowed_prefixes: Iterable[str] | None = None, public_only: bool = False) -> str:
    """Return a location for `url` whose requests, redirects included, fail outside `allowed_prefixes`.

    With `public_only`, they also fail for a host that has a loopback, private or link-local address.
    """
    restrictions = {} if allowed_prefixes is None else {"allowed_prefix": list(allowed_prefixes) or [""]}
    restrictions |= {"public_only": ["1"]} if public_only else {}
    return f"{url.partition('#')[0]}#{urlencode(restrictions, doseq=True)}".removesuffix("#")


def is_under_prefix(url: str, prefix: str) -> bool:
    """Return whether `url` has the origin of `prefix`, no user information, and a path below its path."""
    from httpx2 import URL, InvalidURL

    try:
        actual, expected = URL(url), URL(prefix)
    except (InvalidURL, UnicodeError):
        return False
    if not is_url(url) or actual.userinfo or _PARENT_SEGMENT_PATTERN.search(unquote(actual.path)):
        return False
    has_same_origin = all(
        getattr(actual, name) == getattr(expected, name) for name in ("scheme", "raw_host", "port")
    )
    return has_same_origin and (actual.path + "/").startswith(expected.path.rstrip("/") + "/")


def is_public_host(url: str) -> bool:
    """Return whether the host of `url` resolves to no loopback, private or link-local address."""
    from httpx2 import URL

    try:
        addresses = socket.getaddrinfo(URL(url).raw_host, None)
    except socket.gaierror:  # Only a proxy can reach it.
        return True
    return all(ipaddress.ip_address(address[4][0]).is_global for address in addresses)


def validate_request(location: str, url: "URL") -> None:
    """Raise `InputError` if the restrictions of `location` forbid a request for `url`."""
    restrictions = parse_qs(location.partition("#")[2], keep_blank_values=True)
    prefixes = restrictions.get("allowed_prefix")
    if not is_url(str(url)):
        cause = "is not an HTTP URL"
    elif prefixes and not any(is_under_prefix(str(url), prefix) for prefix in prefixes):
        cause = "is outside the allowed prefixes"
    elif "public_only" in restrictions and not is_public_host(str(url)):
        cause = "has a private address"
    else:
        return
    raise InputError(strip_secrets(location), f"the URL or its redirect {cause}", ErrorCode.ACCESS_DENIED)
