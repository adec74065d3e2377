"""Turns the driver's errors into ones that name the cause and the fix."""

import asyncpg

from downwind import StoreError

DRIVER_ERRORS = (
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    OSError,
    ValueError,  # how the driver refuses an option of the URL, or text that is not Unicode
)

AVOID_THE_POOLER = "Connect to PostgreSQL directly, or through a pool in session mode."

# By the start of the SQLSTATE: a broken connection, a shutdown, a full server, a demoted primary,
# and a transaction that was ended for being idle.
_PASSING = ("08", "57P", "53300", "25006", "25P03")
_FIXES = {
    "25006": "The server is read-only. Name the primary.",
    "28": "Check the user and the password in the URL, and the server's pg_hba.conf.",
    "3D000": "Create the database first, or correct its name in the URL.",
    "42501": "The user needs CREATE on the database, or to own the store's schema.",
    "42704": "Remove that option from the URL.",
    "53100": "Free some disk space on the server.",
    "53300": "Raise the server's max_connections.",
}


class Unreachable(StoreError):
    """The connection failed, and a new one may not."""


def explain(action: str, error: Exception, *, is_connected: bool) -> StoreError:
    state = getattr(error, "sqlstate", None) or ""
    cause = str(error).partition("\n")[0].rstrip(".")  # the details below it may quote stored values
    if isinstance(error, TimeoutError):
        cause = "the server did not answer in time"
    fix = next((fix for start, fix in _FIXES.items() if state.startswith(start)), "")
    if "pooling mode" in cause:  # PgBouncer's refusal of a transaction
        return StoreError(f"Cannot {action}: {cause}. {AVOID_THE_POOLER}")
    is_passing = state.startswith(_PASSING) if state else isinstance(error, OSError) or not is_connected
    if is_passing and not isinstance(error, ValueError):
        fix = fix or "Check the URL, and that the server is running."
        return Unreachable(f"Cannot {action}: {cause}. {fix}")
    return StoreError(f"Cannot {action}: {cause}. {fix}".rstrip())
