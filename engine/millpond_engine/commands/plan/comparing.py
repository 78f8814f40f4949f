"""Finding which objects must be added, changed and removed."""

import difflib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum

from millpond_dialect.errors import SqlError
from millpond_dialect.lexing.tokens import tokenize
from millpond_dialect.pipeline.nodes import CreateView, Definition
from millpond_dialect.pipeline.render import render_create
from millpond_dialect.quoting import quote_name
from millpond_engine.commands.plan import sources
from millpond_engine.commands.plan.declarations import Declaration, Kind, Slot
from millpond_engine.commands.plan.existing import Existing, Objects
from millpond_engine.commands.sources.files import refuse_losing_rows
from millpond_engine.commands.views.define import changes_rows
from millpond_engine.duck.configuration import path_text
from millpond_engine.model.names import Name
from millpond_engine.model.records import Context, View
from millpond_engine.store.catalog.deployments import Deployed, read_deployed
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.transactor import Transactor


class Action(StrEnum):
    ADD = "add"
    CHANGE = "change"
    REMOVE = "remove"


@dataclass(frozen=True)
class Change:
    """One thing to do. It `affects_rows` if whatever reads the object must be rebuilt."""

    action: Action
    kind: Kind
    name: Name
    declaration: Declaration | None = None
    difference: str = ""
    affects_rows: bool = True

    @property
    def slot(self) -> Slot:
        return Slot(self.name, self.kind is Kind.MACRO)


@dataclass(frozen=True)
class Goal:
    """What the deployment called `name` is to consist of, in `database`, and the settings that its queries have."""

    name: str
    database: str
    declarations: Mapping[Slot, Declaration]
    dialect: str
    context: Context
    prunes: bool


@dataclass
class Plan:
    """The `changes` that reach a goal. `kept` are the removals that are left out because it does not prune."""

    changes: list[Change] = field(default_factory=list)
    kept: list[Change] = field(default_factory=list)


def compare(transactor: Transactor, unit: Unit, goal: Goal) -> Plan:
    objects, plan, records = Objects(unit), Plan(), _records(unit, goal)
    for declaration in goal.declarations.values():
        kind, name = declaration.kind, declaration.name
        with declaration.input.located(transactor):
            if (existing := objects.find(kind, name)) is None:
                plan.changes.append(Change(Action.ADD, kind, name, declaration))
            elif kind is Kind.SOURCE:
                _compare_source(transactor, goal, declaration, existing, plan)
            elif existing.stored:
                record = records.get((kind, name))
                known = (
                    record if record and (record.object_id, record.stored) == (existing.id, existing.stored) else None
                )
                plan.changes += filter(None, [_changed(unit, goal, declaration, existing, known)])
    for existing in _left_over(objects, goal, records):
        if goal.prunes and (source := unit.structure.file_source_at.get(existing.name)):
            refuse_losing_rows(unit, source)
        (plan.changes if goal.prunes else plan.kept).append(Change(Action.REMOVE, existing.kind, existing.name))
    return plan


def outdated_records(unit: Unit, goal: Goal) -> tuple[list[Deployed], list[Deployed]]:
    """Return the records to remove and to add, so that they say what the deployment has once its changes are made."""
    objects, records = Objects(unit), _records(unit, goal)
    wanted = {(each.kind, each.name): records[each.kind, each.name] for each in _left_over(objects, goal, records)}
    for each in goal.declarations.values():
        if (found := objects.find(each.kind, each.name)) and found.stored:
            names = each.kind.value, each.name.schema, each.name.name
            wanted[each.kind, each.name] = Deployed(
                goal.name, *names, found.id, each.input.text, goal.dialect, found.stored
            )
    own = {each for key, each in records.items() if each.deployment == goal.name or key in wanted}
    return list(own - set(wanted.values())), list(set(wanted.values()) - own)


def without_respelling(new: Definition, old: Definition) -> Definition:
    """Return the new definition, with the old query if the two differ only in blanks and comments."""
    if new.original and old.original and _same_tokens(new.original.text, old.original.text):
        new = replace(new, original=replace(new.original, text=old.original.text))
    return replace(new, query=old.query) if _same_tokens(new.query, old.query) else new


def _records(unit: Unit, goal: Goal) -> dict[tuple[Kind, Name], Deployed]:
    stored = read_deployed(unit, goal.database)
    return {(Kind(each.kind), Name(goal.database, each.schema_name, each.name)): each for each in stored}


def _left_over(objects: Objects, goal: Goal, records: Mapping[tuple[Kind, Name], Deployed]) -> list[Existing]:
    """Return what the deployment once defined and no longer does, unless it has since been made again by hand."""
    declared = {(each.kind, each.name) for each in goal.declarations.values()}
    return [
        found
        for key, record in records.items()
        if record.deployment == goal.name and key not in declared and (found := objects.find(*key))
        if (found.id == record.object_id if found.id else found.stored == record.stored)
    ]


def _changed(
    unit: Unit, goal: Goal, declaration: Declaration, existing: Existing, known: Deployed | None
) -> Change | None:
    """Compare a view or a macro. `known` is the record of its last apply, if nothing has changed it since."""
    text, view = declaration.input.text, unit.structure.view_at.get(declaration.name) if existing.id else None
    is_as_applied = known is not None and known.dialect == goal.dialect and _same_tokens(known.text, text)
    if is_as_applied and (view is None or view.context == goal.context):
        return None
    change = Change(Action.CHANGE, declaration.kind, declaration.name, declaration)
    before, after = known.text if known else existing.stored, text
    if view:
        new = replace(view, definition=_definition(declaration, view), context=goal.context)
        if (new.definition, new.context) == (view.definition, view.context):
            return None
        after = text if known else render_create(quote_name(view.name.name), new.definition)
        before, after = _settings(view.context, new.context) + before, _settings(new.context, view.context) + after
        change = replace(change, affects_rows=changes_rows(view, new))
    if known and known.dialect != goal.dialect:
        before, after = f"-- sql_dialect: {known.dialect}\n{before}", f"-- sql_dialect: {goal.dialect}\n{after}"
    return replace(change, difference=_difference(before, after))


def _definition(declaration: Declaration, view: View) -> Definition:
    statement = declaration.input.statement
    with suppress(SqlError):  # It reads something that the apply has yet to make.
        statement = declaration.input.translate()
    assert isinstance(statement.pipeline, CreateView)
    return without_respelling(statement.pipeline.definition, view.definition)


def _compare_source(
    transactor: Transactor, goal: Goal, declaration: Declaration, existing: Existing, plan: Plan
) -> None:
    wanted = sources.SourceChange.of(transactor, declaration)
    change = Change(Action.CHANGE, Kind.SOURCE, declaration.name, declaration, affects_rows=False)
    if wanted.added or wanted.alteration or (wanted.removed and goal.prunes):
        plan.changes.append(replace(change, difference=_difference(existing.stored, wanted.text)))
    (plan.changes if goal.prunes else plan.kept).extend(Change(Action.REMOVE, Kind.TABLE, x) for x in wanted.removed)


def _settings(own: Context, other: Context) -> str:
    """Return a comment line for each setting in which `own` differs from `other`."""

    def lines(context: Context) -> list[str]:
        pairs = ("search_path", path_text(context.search_path)), ("TimeZone", context.time_zone), *context.settings
        return [f"-- {name}: {value}\n" for name, value in pairs]

    return "".join(line for line in lines(own) if line not in lines(other))


def _same_tokens(one: str, other: str) -> bool:
    return one == other or [each.text for each in tokenize(one)] == [each.text for each in tokenize(other)]


def _difference(before: str, after: str) -> str:
    return "\n".join(list(difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm=""))[2:])
