"""Checks that a server can hold a store, and creates and migrates the store's tables."""

import secrets
from contextlib import AsyncExitStack
from importlib.resources import files

from asyncpg import ConnectionDoesNotExistError

from downwind import NotFound, StoreError
from downwind.plugin import LOG_SCHEMA, latest_version, pending_scripts
from downwind_postgres.address import Address
from downwind_postgres.connection import NO_TIMEOUT, Session, open_session
from downwind_postgres.dialect import ColumnTypes, schema_script
from downwind_postgres.errors import AVOID_THE_POOLER, DRIVER_ERRORS, Unreachable, explain

_OLDEST_SERVER = 14  # the first with idle_session_timeout
_CREATION_LOCK = int.from_bytes(b"downwind")
_BACKEND = "SELECT pg_backend_pid()"
_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = $1"
_COLUMNS = """
    SELECT relname, attname, atttypid::regtype::text FROM pg_attribute JOIN pg_class ON oid = attrelid
    WHERE relnamespace = quote_ident(current_schema())::regnamespace AND relkind = 'r' AND attnum > 0
"""


async def check_server(address: Address) -> None:
    """It sets nothing in its sessions, which a pooler might pass on to other programs."""
    try:
        async with AsyncExitStack() as stack:
            sessions = []
            for _ in range(2):
                sessions.append(await open_session(address, statement_cache_size=0, command_timeout=30))
                stack.callback(sessions[-1].terminate)
            _check_settings(address, sessions[0])
            await _refuse_transaction_pooling(address, *sessions)
        return
    except DRIVER_ERRORS as error:
        failure = explain(f"open {address}", error, is_connected=False)
    raise failure  # out here it has no context, which might quote the URL


def _check_settings(address: Address, session: Session) -> None:
    if (version := session.get_server_version().major) < _OLDEST_SERVER:
        raise StoreError(
            f"Cannot open {address}: it needs PostgreSQL {_OLDEST_SERVER} or later, not {version}."
        )
    if (encoding := session.get_settings().server_encoding) != "UTF8":
        raise StoreError(
            f"Cannot open {address}: the database's encoding is {encoding}, which cannot hold all text. "
            "Use one that was created with ENCODING 'UTF8'."
        )


async def _refuse_transaction_pooling(address: Address, first: Session, second: Session) -> None:
    """Such a pooler gives the first client's backend to the second, or else gives the first another."""
    backend = await first.fetchval(_BACKEND)
    try:
        async with second.transaction():
            is_pooled = (
                await second.fetchval(_BACKEND) == backend or await first.fetchval(_BACKEND) != backend
            )
    except ConnectionDoesNotExistError:
        raise Unreachable(
            f"Cannot open {address}: the connection closed as a transaction began, as it does behind a "
            f"pooler in statement mode. {AVOID_THE_POOLER}"
        ) from None
    if is_pooled:
        raise StoreError(
            f"Cannot open {address}: it is behind a pooler in transaction mode, which cannot hold the "
            f"leader's advisory lock. {AVOID_THE_POOLER}"
        )


async def find_or_create(address: Address, may_create: bool, session: Session) -> int:
    """Returns the store's key."""
    if "downwind_lease" not in await _tables(address, session):
        if not may_create:
            raise NotFound(f"There is no store in the schema {address.schema!r} of {address.place}.")
        async with session.transaction():
            await _create(address, session)
    return int(await session.fetchval("SELECT store_key FROM downwind_lease"))


async def _create(address: Address, session: Session) -> None:
    await session.execute(f"SELECT pg_advisory_xact_lock({_CREATION_LOCK})")
    schema, tables = address.schema, await _tables(address, session)
    if "downwind_lease" in tables:  # another replica was quicker
        return
    if tables:
        raise StoreError(
            f"Cannot open {address}: the schema {schema!r} has the tables of some other program, so it was "
            "left alone. Give downwind a schema of its own, with ?schema=NAME in the URL."
        )
    # IF NOT EXISTS would need the right to create one even when it does exist.
    if not await session.fetchval("SELECT 1 FROM pg_namespace WHERE nspname = $1", schema):
        await session.execute(f'CREATE SCHEMA "{schema}"')
    await session.execute(files(__package__).joinpath("coordination.sql").read_text("utf-8"))
    await session.execute("INSERT INTO downwind_lease VALUES ($1)", secrets.randbits(63))


async def _tables(address: Address, session: Session) -> list[str]:
    return [name for (name,) in await session.fetch(_TABLES, address.schema)]


async def migrate(address: Address, session: Session) -> ColumnTypes:
    async with session.transaction():
        version = await session.fetchval("SELECT version FROM downwind_schema FOR UPDATE")
        if scripts := pending_scripts(version, f"The store at {address.place}"):
            for script in (*scripts, LOG_SCHEMA):
                await session.execute(schema_script(script), timeout=NO_TIMEOUT)
            await session.execute("UPDATE downwind_schema SET version = $1", latest_version())
    return {(table, column): kind for table, column, kind in await session.fetch(_COLUMNS)}
