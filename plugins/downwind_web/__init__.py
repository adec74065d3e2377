"""The REST API and the web UI, as an ASGI app that `downwind serve` runs and a host can mount."""

from downwind_web.app import create_app
from downwind_web.auth import Auth, TokenAuth, User, allow_everyone

__all__ = ["Auth", "TokenAuth", "User", "allow_everyone", "create_app"]
