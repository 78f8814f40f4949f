"""The checks of a view's OPTIONS that are made when the view is defined."""

from millpond_dialect.errors import SqlError, State
from millpond_engine.model.publish_options import RemoteName, publish_options
from millpond_engine.model.records import View
from millpond_engine.publish import scripts
from millpond_engine.remote.native import native_call
from millpond_engine.remote.remotes import Remotes
from millpond_engine.remote.transactions import runs_no_sql
from millpond_engine.sources.own_tables import canonical_names, refuse_own_tables, tables_loaded, tables_read
from millpond_engine.store.transactor import Transactor

_SCRIPTS = (scripts.BEFORE, scripts.LOAD, scripts.AFTER, scripts.ON_START, scripts.ON_DROP)


def check_options(remotes: Remotes, transactor: Transactor, view: View) -> None:
    """Refuse options that name an unknown target, contradict each other, or load another view's table."""
    if view.is_in_lake:
        _check_lake_storage(remotes, view)
    if not view.definition.options:
        return
    options = publish_options(view)
    _require_targets(remotes, transactor, view)
    if len(canonical_names(remotes, *options.tables)) < len(options.tables):
        raise _invalid("the target, stage and status tables must be different tables")
    if options.stage and options.table and options.stage.target != options.table.target:
        raise _invalid("MATERIALIZED_STAGE_TABLE must be on the same target as MATERIALIZED_TABLE")
    if options.is_shared and not options.status:
        raise _invalid("MATVIEW_SHARE_SCOPE needs a MATVIEW_STATUS_TABLE to share")
    loaded = tables_loaded(remotes, view)
    for other in transactor.views():
        is_shared = options.is_shared and publish_options(other).is_shared and other.name.key[1:] == view.name.key[1:]
        if other.name != view.name and not is_shared and (both := loaded & tables_loaded(remotes, other)):
            raise SqlError(
                State.OBJECT_IN_USE, f"Table {both.pop()} is loaded by materialized view '{other.name.name}'"
            )


def check_tables(remotes: Remotes, transactor: Transactor, view: View) -> None:
    """Refuse a table that does not fit a bound view, or that it reads. A target that is down is checked when loaded."""
    if not view.definition.options:
        return
    refuse_own_tables(remotes, transactor, view)
    options, read = publish_options(view), tables_read(remotes, transactor, view)
    if options.table is None:
        return
    must_fit = not (options.declared.matview_load_script or options.declared.matview_before_load_script)
    try:
        for name in filter(None, (options.table, options.stage)):
            _refuse_shared_rows(remotes, transactor, view, name, read)
            if must_fit:
                remotes.target(name.target).require_fit(transactor, name, view.binding.columns)
    except SqlError as error:
        if error.state is not State.CONNECTION_FAILURE:
            raise


def _check_lake_storage(remotes: Remotes, view: View) -> None:
    table = publish_options(view).table
    if not (table and table.target in remotes.lakes.names and len(view.definition.options) == 1):
        raise _invalid('"storage" = "lake" needs a MATERIALIZED_TABLE in a lake, and takes no other option')
    if view.definition.partition_by:
        raise SqlError(State.FEATURE_NOT_SUPPORTED, "A view that is stored in a lake cannot have PARTITION BY")


def _require_targets(remotes: Remotes, transactor: Transactor, view: View) -> None:
    """Refuse a target that is unknown, or that runs no SQL although the options need it to."""
    options = publish_options(view)
    calls = [native_call(each) for script in _SCRIPTS for each in scripts.statements_of(view, script)]
    scripted = options.table if options.has_load_scripts else None
    with_sql = [each.target for each in (scripted, options.stage, options.status, *calls) if each]
    for target in (*(name.target for name in options.tables), *with_sql):
        if not remotes.require(transactor, target).has_sql and target in with_sql:
            raise runs_no_sql(target)


def _refuse_shared_rows(
    remotes: Remotes, transactor: Transactor, view: View, name: RemoteName, read: set[RemoteName]
) -> None:
    """Refuse a table whose rows are read or loaded under another name: that of an ancestor or of a partition."""
    related = remotes.target(name.target).relatives(transactor, name)
    if both := read & related.keys():
        raise _invalid(f"the view cannot be published to {name}, which shares rows with its source {both.pop()}")
    replaced = {each for each, is_partitioning in related.items() if is_partitioning}
    for other in (view, *(each for each in transactor.views() if each.name != view.name)):
        if both := replaced & tables_loaded(remotes, other):
            raise SqlError(
                State.OBJECT_IN_USE,
                f"Table {name} shares rows with {both.pop()}, which materialized view '{other.name.name}' loads",
            )


def _invalid(why: str) -> SqlError:
    return SqlError(State.INVALID_PARAMETER_VALUE, f"invalid OPTIONS: {why}")
