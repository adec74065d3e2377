"""Who is asking, and whether they may change anything."""

import hmac
import re
from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass

from starlette.requests import Request

from downwind import InvalidInput, mask_secret


@dataclass(frozen=True, slots=True)
class User:
    name: str | None = None
    """Kept with this user's approvals. Without one, they state a name when they answer."""
    _: KW_ONLY
    read_only: bool = False


Auth = Callable[[Request], Awaitable[User | None] | User | None]
"""Says who a request is from, or None to refuse it. It must not read the body."""


def allow_everyone(request: Request) -> User:
    """For an app that the host has already put behind a check of its own."""
    return User()


class TokenAuth:
    """A bearer token, and optionally another that can only read. Browsers exchange either for a cookie."""

    def __init__(self, token: str, *, read_only_token: str | None = None) -> None:
        if token == read_only_token:
            raise InvalidInput("The read-only token must differ from the full one.")
        users = {token: User()}
        if read_only_token is not None:
            users[read_only_token] = User(read_only=True)
        for secret in users:
            if not isinstance(secret, str) or not re.fullmatch(r"[!-~]+", secret):
                raise InvalidInput(
                    "A token must be printable ASCII without spaces, and not empty. "
                    "Make one with `secrets.token_urlsafe()`."
                )
            mask_secret(secret)
        self._by_token = users
        self._by_session = {_session_of(secret): user for secret, user in users.items()}

    def __call__(self, request: Request) -> User | None:
        if header := request.headers.get("authorization"):
            scheme, _, token = header.partition(" ")
            if scheme.lower() == "bearer":
                return _find(self._by_token, token.strip())
        return _find(self._by_session, request.cookies.get(cookie_name(request), ""))

    def sign_in(self, token: str) -> str | None:
        """The cookie's value, if the token is right."""
        return _session_of(token) if _find(self._by_token, token) else None


def cookie_name(request: Request) -> str:
    """Browsers share cookies between ports, and two engines on one machine must not sign each other out."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"downwind_{port}" if port.isdecimal() else "downwind"


def _session_of(token: str) -> str:
    """It follows from the token alone, so that every worker accepts it, until the token is changed."""
    return hmac.new(token.encode(), b"downwind session", "sha256").hexdigest()


def _find(users: dict[str, User], given: str) -> User | None:
    offered = given.encode(errors="replace")
    return next((user for key, user in users.items() if hmac.compare_digest(key.encode(), offered)), None)
