"""Adding and removing sources and their tables. These steps commit by themselves, since they wait for other systems."""

import logging
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import duckdb

from millpond_dialect.classifying.classify import classify
from millpond_dialect.errors import SqlError, State
from millpond_dialect.names import Parts
from millpond_dialect.pipeline import source_nodes as nodes
from millpond_dialect.pipeline.nodes import PipelineStatement
from millpond_dialect.pipeline.render import render_create_source
from millpond_dialect.quoting import fold, quote_name
from millpond_engine.commands.plan.declarations import Declaration
from millpond_engine.commands.plan.existing import source_named
from millpond_engine.commands.sources.files import check_change
from millpond_engine.commands.writes.writer import Writer
from millpond_engine.duck.resolution import existing_schemas
from millpond_engine.model.file_sources import FileSource
from millpond_engine.model.names import Name
from millpond_engine.model.sources import Source
from millpond_engine.store.transactor import Transactor

logger = logging.getLogger("millpond")

Run = Callable[[Transactor, PipelineStatement], object]


@dataclass(frozen=True)
class SourceChange:
    """The tables that an existing source must gain and lose to have the definition `text`.

    For a source over files, `alteration` is the statement that gives it that.
    """

    text: str
    added: tuple[nodes.TableChoice, ...] = ()
    removed: tuple[Name, ...] = ()
    alteration: nodes.AlterFileSource | None = None

    @classmethod
    def of(cls, transactor: Transactor, declaration: Declaration) -> "SourceChange":
        """Compare a source with its declaration, and refuse any difference that ALTER SOURCE cannot make."""
        source, new = source_named(transactor.catalog.structure, declaration.name), _create(declaration).definition
        assert source is not None
        text = render_create_source(quote_name(source.name), new)
        if source.definition == new:
            return cls(text)
        if isinstance(source, FileSource) and isinstance(new, nodes.FilesDefinition):
            check_change(transactor, source, new)
            return cls(text, alteration=nodes.AlterFileSource(_parts(declaration.name), new))
        if isinstance(source, Source) and isinstance(new, nodes.SourceDefinition) and _differs_in_tables(source, new):
            old, excepted = source.definition, set(new.excepted) - set(source.definition.excepted)
            gone = [
                source.local(each)
                for each in source.tables.values()
                if each.choice not in new.tables and (each.choice in old.tables or each.choice.table in excepted)
            ]
            return cls(text, tuple(each for each in new.tables if each not in old.tables), tuple(gone))
        raise SqlError(
            State.FEATURE_NOT_SUPPORTED,
            f"source '{source.name}' cannot be changed like this without losing its rows",
            detail=f"It is now: {render_create_source(quote_name(source.name), source.definition)}",
            hint="Give the changed source or table a new name, and prune the old one.",
        )


class SourceSteps:
    """Changes sources for one client. `run` runs a statement about a source."""

    def __init__(self, run: Run, writer: Writer, transactor: Transactor) -> None:
        self._run, self._writer, self._transactor = run, writer, transactor

    @contextmanager
    def adding(self, declarations: Iterable[Declaration], schemas: Container[Name]) -> Iterator[None]:
        """Create or extend these sources, and those of the new `schemas` that they lie in. Undo that on a failure."""
        undoing: list[Callable[[Transactor], object]] = []
        try:
            for each in declarations:
                with each.input.located(self._transactor):
                    self._add(each, schemas, undoing)
            yield
        except BaseException:
            for undo in reversed(undoing):
                try:
                    with self._transactor.peers.worker("source cleanup") as worker:  # The client may be cancelled.
                        undo(worker)
                except (duckdb.Error, SqlError) as error:
                    logger.warning("a failed apply could not undo its change to a source: %s", error)
            raise

    def alter(self, declaration: Declaration) -> None:
        """Give a source over files its declared definition. It then loads rows, so this cannot be undone."""
        with declaration.input.located(self._transactor):
            if alteration := SourceChange.of(self._transactor, declaration).alteration:
                self._run(self._transactor, alteration)

    def remove(self, name: Name) -> None:
        """Drop a source, or one table of a source that follows PostgreSQL."""
        if source_named(self._transactor.store.catalog.structure, name):
            self._run(self._transactor, nodes.DropSource(_parts(name)))
        else:
            self._run(self._transactor, nodes.DropSourceTables((name.database, name.schema), ((name.name,),)))

    def _add(
        self, declaration: Declaration, schemas: Container[Name], undoing: list[Callable[[Transactor], object]]
    ) -> None:
        transactor, name, parts = self._transactor, declaration.name, _parts(declaration.name)
        structure, schema = transactor.store.catalog.structure, quote_name(name.database, name.schema)
        if name.sibling("") in schemas and name.key[:2] not in existing_schemas(transactor.db.connection):
            self._writer.run(transactor, classify(f"CREATE SCHEMA {schema}"))
            undoing.append(lambda worker: self._writer.run(worker, classify(f"DROP SCHEMA {schema}")))
        if source_named(structure, name) is None:
            self._run(transactor, replace(_create(declaration), name=parts, if_not_exists=False))
            undoing.append(lambda worker: self._run(worker, nodes.DropSource(parts)))
        elif added := SourceChange.of(transactor, declaration).added:
            self._run(transactor, nodes.AddSourceTables(parts, added))
            tables = tuple((each.name,) for each in added)
            undoing.append(lambda worker: self._run(worker, nodes.DropSourceTables(parts, tables)))


def _differs_in_tables(source: Source, new: nodes.SourceDefinition) -> bool:
    """Return whether adding whole tables under new names, and removing others, gives the source this definition."""
    old = source.definition
    is_redefining = any(each not in old.tables and fold(each.name) in source.tables for each in new.tables)
    is_same_otherwise = replace(old, tables=(), excepted=()) == replace(new, tables=(), excepted=())
    return is_same_otherwise and set(old.excepted) <= set(new.excepted) and not is_redefining


def _create(declaration: Declaration) -> nodes.CreateSource | nodes.CreateFileSource:
    create = declaration.input.statement.pipeline
    assert isinstance(create, nodes.CreateSource | nodes.CreateFileSource)
    return create


def _parts(name: Name) -> Parts:
    return tuple(filter(None, (name.database, name.schema, name.name)))
