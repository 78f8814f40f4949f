"""Planning or applying a deployment, and reporting what that changes."""

import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

from millpond_engine.commands.plan import sources
from millpond_engine.commands.plan.applying import Application
from millpond_engine.commands.plan.comparing import Action, Change, Goal, Plan, compare, outdated_records
from millpond_engine.commands.plan.declarations import Declaration, Input, Kind, declare, declared_schemas
from millpond_engine.commands.writes.writer import Writer
from millpond_engine.duck.resolution import Entry, SearchPath
from millpond_engine.duck.results import Notice
from millpond_engine.model.names import Name
from millpond_engine.publish.service import Publications
from millpond_engine.refresh.run import Refresher
from millpond_engine.store.catalog.deployments import replace_deployed
from millpond_engine.store.transactions.unit import Unit
from millpond_engine.store.transactor import Transactor

_CANCEL_CHECK_SECONDS = 0.1


class WantedPath(Protocol):
    """A client's search path, which may name schemas that do not exist yet."""

    def entries_with(self, schemas: Collection[Entry]) -> tuple[Entry, ...]:
        """Return what the path would be if these schemas existed too."""

    def reapply(self) -> None:
        """Put the path in force, with the schemas that exist now."""


@dataclass(frozen=True)
class Deployment:
    """A folder's statements, in `dialect`. If it `prunes`, what else the last one of its `name` had is dropped."""

    name: str
    inputs: Sequence[Input]
    dialect: str
    path: WantedPath
    prunes: bool


class Deployer:
    """Runs `millpond plan` and `millpond apply` for clients. `run` runs a statement about a source."""

    def __init__(self, refresher: Refresher, publications: Publications, writer: Writer, run: sources.Run) -> None:
        self._refresher, self._publications, self._writer, self._run = refresher, publications, writer, run
        self._applying = threading.Lock()

    def deploy(self, transactor: Transactor, deployment: Deployment, *, applies: bool) -> dict[str, Any]:
        """Check or make the deployment's changes, and return their description as JSON's values."""
        if not applies:
            return self._deploy(transactor, deployment, applies=False)
        transactor.require_writer()
        if self._applying.locked():
            transactor.notify(Notice("waiting for another apply to end"))
        while not self._applying.acquire(timeout=_CANCEL_CHECK_SECONDS):  # Two at once could leave a part of each.
            transactor.db.require_not_cancelled()
        try:
            return self._deploy(transactor, deployment, applies=True)
        finally:
            self._applying.release()

    def _deploy(self, transactor: Transactor, deployment: Deployment, *, applies: bool) -> dict[str, Any]:
        goal = _goal(transactor, deployment)
        plan = transactor.atomically(partial(compare, transactor, goal=goal))
        changes = self._make(transactor, deployment, goal, plan, applies) if plan.changes else []
        if applies:
            transactor.atomically(partial(_update_records, goal))
        changed = {each.declaration for each in plan.changes}
        return {
            "name": goal.name,
            "applied": applies,
            "changes": changes,
            "kept": [_identity(transactor, each) for each in plan.kept],
            "unchanged": sum(each not in changed for each in goal.declarations.values()),
        }

    def _make(
        self, transactor: Transactor, deployment: Deployment, goal: Goal, plan: Plan, applies: bool
    ) -> list[dict[str, Any]]:
        application = Application(self._refresher, self._writer, transactor, goal, plan, deployment.path.reapply)
        new_sources = [each.declaration for each in plan.changes if each.kind is Kind.SOURCE and each.declaration]
        unchecked = application.uncheckable(each.name for each in new_sources)
        rank = {slot: index for index, slot in enumerate(application.graph.order)}
        described = [
            _describe(transactor, application, each, is_checked=applies or each.slot not in unchecked)
            for each in sorted(plan.changes, key=lambda each: (each.action is Action.REMOVE, rank.get(each.slot, 0)))
        ]
        try:
            if not applies or new_sources:  # A mistake should not have to wait for a source's first copy.
                application.check(unchecked)
            if applies:
                self._apply(transactor, application, plan, new_sources)
        finally:
            deployment.path.reapply()
        return described

    def _apply(self, transactor: Transactor, application: Application, plan: Plan, added: list[Declaration]) -> None:
        steps = sources.SourceSteps(self._run, self._writer, transactor)
        schemas = {each.name for each in plan.changes if each.kind is Kind.SCHEMA}
        with self._publications.awaited(transactor, strictly=False), steps.adding(added, schemas):
            application.apply()
        for declaration in added:
            steps.alter(declaration)
        for change in plan.changes:
            if change.action is Action.REMOVE and change.kind in (Kind.SOURCE, Kind.TABLE):
                steps.remove(change.name)


def _goal(transactor: Transactor, deployment: Deployment) -> Goal:
    schemas = [(each.database, each.schema) for each in declared_schemas(transactor, deployment.inputs)]
    context = transactor.db.settings.context
    if schemas:
        context = replace(context, search_path=deployment.path.entries_with(schemas))
    declarations = declare(transactor, deployment.inputs, SearchPath(context.search_path[0][0], context.search_path))
    home = next((each.name for each in declarations.values()), Name(*context.search_path[0], ""))
    database = transactor.catalog.structure.database_of(home).name
    return Goal(deployment.name, database, declarations, deployment.dialect, context, deployment.prunes)


def _update_records(goal: Goal, unit: Unit) -> None:
    old, new = outdated_records(unit, goal)
    if old or new:
        replace_deployed(unit, goal.database, old, new)


def _shown(transactor: Transactor, name: Name) -> str:
    """Return the name as it is written at login, which does not depend on what the files set or create."""
    return ".".join(name.shown_from(transactor.home))


def _identity(transactor: Transactor, change: Change) -> dict[str, Any]:
    name = change.name
    return {"kind": change.kind, "name": _shown(transactor, name) if name.name else name.schema}


def _describe(transactor: Transactor, application: Application, change: Change, *, is_checked: bool) -> dict[str, Any]:
    return {
        "action": change.action,
        **_identity(transactor, change),
        "location": change.declaration and change.declaration.input.location(),
        "difference": change.difference,
        "rebuilds": change.kind is Kind.VIEW and change.action is Action.CHANGE and change.affects_rows,
        "dependents": [_shown(transactor, name) for name in application.dependents_of(change)],
        "is_checked": is_checked,
    }
