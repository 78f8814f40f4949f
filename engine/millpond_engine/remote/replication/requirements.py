"""What a server and a table need in order to be followed. Each error gives the statement that mends it."""

import re
from collections.abc import Collection, Iterator

from millpond_dialect.errors import SqlError, State
from millpond_dialect.pipeline.source_nodes import TableChoice
from millpond_dialect.quoting import fold, quote_name
from millpond_engine.duck.results import Notice
from millpond_engine.model.names import RESERVED_PREFIX
from millpond_engine.model.sources import Source
from millpond_engine.remote.replication.catalog import UpstreamColumn, UpstreamTable
from millpond_engine.remote.replication.client import Client

LEAVE_OUT = "List the other columns after the table's name, as in FOR TABLES (schema.table (a, b))."

_OLDEST_VERSION = 13
_UNFIT = State.OBJECT_NOT_IN_PREREQUISITE_STATE
_SERVER = """
SELECT current_setting('wal_level'), pg_is_in_recovery(), current_setting('max_wal_senders')::int,
    (SELECT count(*) FROM pg_stat_replication), current_setting('max_slot_wal_keep_size') <> '-1'
"""
_HEIRS = "SELECT inhrelid, inhrelid::regclass::text FROM pg_inherits WHERE inhparent = {oid} ORDER BY 2"
_STANDBYS = "SELECT current_setting('synchronous_standby_names'), current_setting('application_name')"
_STANDBY_NAME = re.compile(r'"((?:[^"]|"")*)"|([^\s,()"]+)')


def check_server(client: Client) -> bool:
    """Raise unless the server can be followed. Return whether it bounds the WAL that a slot retains."""
    label = client.upstream.label
    if client.version < _OLDEST_VERSION:
        raise SqlError(State.FEATURE_NOT_SUPPORTED, f"The {label} is older than PostgreSQL {_OLDEST_VERSION}")
    [(level, is_standby, most_senders, senders, is_bounded)] = client.run(_SERVER)
    if is_standby:
        raise SqlError(_UNFIT, f"The {label} is a standby", hint="Give the primary's url.")
    if level != "logical":
        raise SqlError(_UNFIT, f"The {label} has wal_level = {level}", hint=restart_with("wal_level", "logical"))
    if senders >= most_senders:
        hint = restart_with("max_wal_senders", most_senders + 2)
        raise SqlError(State.TOO_MANY_CONNECTIONS, f"The {label} has no free WAL sender", hint=hint)
    check_not_synchronous(client)
    return bool(is_bounded)


def check_not_synchronous(client: Client) -> None:
    """Raise if the server could take a stream for a synchronous standby, so that commits would wait for it."""
    [(setting, own_name)] = client.run(_STANDBYS)
    names = {(quoted.replace('""', '"') or bare).lower() for quoted, bare in _STANDBY_NAME.findall(setting)}
    if names & {"*", own_name.lower()}:
        raise SqlError(
            _UNFIT,
            f"The {client.upstream.label} would take Millpond for a synchronous standby, and make commits wait for it",
            hint="Run ALTER SYSTEM SET synchronous_standby_names = 'name, ...' there with only the standbys' names,"
            " and then SELECT pg_reload_conf().",
        )


def restart_with(setting: str, value: object) -> str:
    return f"Run ALTER SYSTEM SET {setting} = {value} there, and restart the server."


def chosen_columns(choice: TableChoice, table: UpstreamTable) -> list[UpstreamColumn]:
    by_name = {column.name: column for column in table.columns if column.is_sent}
    return [by_name[name] for name in choice.columns or by_name]


def unreadable_columns_warning(
    client: Client, source: Source, choice: TableChoice, table: UpstreamTable
) -> Notice | None:
    """Return a warning if replication, which ignores privileges, sends a column that the role may not read."""
    hidden = ", ".join(quote_name(each.name) for each in table.columns if each.is_sent and not each.is_readable)
    if not hidden:
        return None
    hint = "It crosses the network, but is not stored."
    if client.version >= 15 and table.is_listed and all(leaf.identity for leaf in table.leaves):
        alter, listed = (
            f"ALTER PUBLICATION {quote_name(source.publication)}",
            ", ".join(map(quote_name, choice.columns)),
        )
        hint = f"Run {alter} DROP TABLE {table.sql}; {alter} ADD TABLE {table.sql} ({listed}) there to stop that."
    message = f"the publication of {choice.schema}.{choice.table} sends {hidden}, which the role may not read"
    return Notice(message, "WARNING", State.WARNING, hint)


def refuse_unfollowed_heirs(client: Client, table: UpstreamTable, followed: Collection[int]) -> None:
    """Raise if a query of the table on its server has rows that no table of the source would have."""
    heirs = (
        ""
        if table.is_partitioned
        else ", ".join(name for oid, name in client.run(_HEIRS.format(oid=table.oid)) if oid not in followed)
    )
    if heirs:
        message = f"Cannot follow {table.schema}.{table.name} alone: it also shows the rows of {heirs}"
        raise SqlError(_UNFIT, message, hint="Follow those too, and join them to it with UNION ALL in a view.")


def problem_with(client: Client, source: Source, choice: TableChoice, table: UpstreamTable | None) -> SqlError | None:
    """Return the first reason why the table cannot be followed, if there is one."""
    name = f"{choice.schema}.{choice.table}"
    if table is None:
        return _missing(client, source, choice)
    for check in (_kind_problems, _identity_problems, _publication_problems, _column_problems, _access_problems):
        for state, reason, hint in check(client, source, choice, table):
            return SqlError(state, f"Cannot follow {name}: {reason}", hint=hint)
    return None


def _missing(client: Client, source: Source, choice: TableChoice) -> SqlError:
    message = f"Table {choice.schema}.{choice.table} does not exist on {client.upstream.label}"
    if choice not in source.definition.tables:
        message += ", or has become a partition"
    known = source.tables.get(fold(choice.name))
    drop = f"ALTER SOURCE {quote_name(source.name)} DROP TABLES ({quote_name(choice.name)})"
    hint = f"If it is gone for good, run {drop} here." if known and known.layout else None
    return SqlError(State.UNDEFINED_TABLE, message, hint=hint)


Problems = Iterator[tuple[State, str, str | None]]


def _kind_problems(client: Client, source: Source, choice: TableChoice, table: UpstreamTable) -> Problems:
    if table.kind not in ("r", "p"):
        yield State.WRONG_OBJECT_TYPE, "it is not a table", "Follow the tables that it reads."
    if choice.name.lower().startswith(RESERVED_PREFIX):
        yield State.INSUFFICIENT_PRIVILEGE, "its name is kept by the server", "Give it another with AS."
    for leaf in table.leaves:
        if not leaf.is_logged:
            yield _UNFIT, "its changes are not logged", f"Run ALTER TABLE {leaf.sql} SET LOGGED there."


def _identity_problems(client: Client, source: Source, choice: TableChoice, table: UpstreamTable) -> Problems:
    keyed = [leaf for leaf in table.leaves if leaf.identity is not None]
    mend = "; ".join(f"ALTER TABLE {leaf.sql} REPLICA IDENTITY FULL" for leaf in keyed)
    if any(not leaf.identity for leaf in keyed):
        reason = "it has no replica identity, so publishing it would make the application's UPDATEs and DELETEs fail"
        yield _UNFIT, reason, f"Give it a primary key, or run {mend} there."
    if table.key_within([column.name for column in table.columns if column.is_sent]) is None:
        yield _UNFIT, "the columns of its replica identity are not all sent as one key", f"Run {mend} there."
    # From version 18, the application's UPDATEs fail when a full identity has a generated column that is not sent.
    is_generated_unsent = any(column.is_generated and not column.is_sent for column in table.columns)
    if client.version >= 18 and is_generated_unsent and len(keyed) < len(table.leaves):
        hint = f"Give it a primary key, and run ALTER TABLE {table.sql} REPLICA IDENTITY DEFAULT there."
        yield _UNFIT, "it has a generated column and REPLICA IDENTITY FULL", hint


def _publication_problems(client: Client, source: Source, choice: TableChoice, table: UpstreamTable) -> Problems:
    name, publication = quote_name(source.publication), table.publication
    if table.is_sent_as_ancestor:
        yield _UNFIT, "its changes are sent as those of the table that it is a partition of", "Follow that table."
    if source.owns_publication:
        if not table.is_owned and not table.membership:
            hint = (
                f"Run CREATE PUBLICATION name FOR TABLE {table.sql} there as its owner, and add PUBLICATION name here."
                f" Or run ALTER TABLE {table.sql} OWNER TO {client.role} there."
            )
            yield State.INSUFFICIENT_PRIVILEGE, "only its owner may publish it", hint
    elif publication is None:
        hint = f"Run CREATE PUBLICATION {name} FOR TABLE {table.sql} there."
        yield State.UNDEFINED_OBJECT, f"publication {name} does not exist", hint
    elif not publication.sends_everything:
        hint = f"Run ALTER PUBLICATION {name} SET (publish = 'insert, update, delete, truncate') there."
        yield _UNFIT, f"publication {name} leaves out some kinds of change", hint
    elif table.membership is None:
        yield _UNFIT, f"it is not in publication {name}", f"Run ALTER PUBLICATION {name} ADD TABLE {table.sql} there."
    elif table.is_partitioned and not publication.via_root:
        hint = f"Run ALTER PUBLICATION {name} SET (publish_via_partition_root = true) there."
        yield _UNFIT, f"publication {name} sends its partitions as tables of their own", hint


def _column_problems(client: Client, source: Source, choice: TableChoice, table: UpstreamTable) -> Problems:
    by_name = {column.name: column for column in table.columns}
    for name in choice.columns:
        if name not in by_name:
            yield State.UNDEFINED_COLUMN, f'column "{name}" does not exist', None
        elif not by_name[name].is_sent:
            reason = "is generated" if by_name[name].is_generated else "is not in the publication"
            yield State.FEATURE_NOT_SUPPORTED, f'column "{name}" {reason}, so it is not sent', "Leave it out."
    names = [column.name for column in chosen_columns(choice, table)]
    if not names:
        yield State.FEATURE_NOT_SUPPORTED, "it has no columns", None
    if table.key_within(names) is None:
        key = ", ".join(table.key_within(by_name) or ())
        yield State.INVALID_OBJECT_DEFINITION, "the column list lacks its replica identity", f"List {key} too."
    folded = [fold(name) for name in names]
    for name in names:
        if folded.count(fold(name)) > 1:
            yield State.AMBIGUOUS_COLUMN, f'several columns are called "{name}", but for letter case', LEAVE_OUT
        # DuckDB's own rowid is all that tells equal rows apart.
        if fold(name).startswith(RESERVED_PREFIX) or (fold(name) == "rowid" and not table.key_within(names)):
            yield State.INSUFFICIENT_PRIVILEGE, f'the name of column "{name}" is kept by the server', LEAVE_OUT


def _access_problems(client: Client, source: Source, choice: TableChoice, table: UpstreamTable) -> Problems:
    denied, role = State.INSUFFICIENT_PRIVILEGE, client.role
    if not table.is_schema_usable:
        yield denied, "permission denied", f"Run GRANT USAGE ON SCHEMA {quote_name(table.schema)} TO {role} there."
    if not all(column.is_readable for column in chosen_columns(choice, table)):
        yield denied, "permission denied", f"Run GRANT SELECT ON {table.sql} TO {role} there."
    if table.hides_rows:
        yield denied, "row security would hide rows from the copy", f"Run ALTER ROLE {role} BYPASSRLS there."
