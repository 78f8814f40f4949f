"""CREATE, ALTER, REFRESH, DROP and SHOW CREATE of a source."""

from millpond_dialect.errors import SqlError, State
from millpond_dialect.lexing.cursor import Cursor
from millpond_dialect.lexing.tokens import TokenKind
from millpond_dialect.names import Parts
from millpond_dialect.pipeline import source_nodes as nodes
from millpond_dialect.pipeline.grammar.columns import ColumnParser
from millpond_dialect.pipeline.nodes import DeclaredColumn
from millpond_dialect.quoting import fold


class SourceParser(ColumnParser):
    def create_source(self) -> nodes.CreateSource | nodes.CreateFileSource:
        if_not_exists = self.accept("IF NOT EXISTS")
        name = self.parts()
        columns = self.wrapped_list(self._typed_column) if self.at("(") else ()
        self.expect("FROM")
        if columns or len(name) > 2 or (self.at("FILES") and not self.at("FILES FOR")):
            return nodes.CreateFileSource(name, self._files(columns), if_not_exists)
        server = self.name()
        self.expect("FOR")
        tables: tuple[nodes.TableChoice, ...] = ()
        excepted: tuple[str, ...] = ()
        schema = None
        if self.one_of({"TABLES": "tables", "SCHEMA": "schema"}) == "tables":
            tables = self.wrapped_list(self._table_choice)
        else:
            schema = self._upstream_name()
            excepted = self.wrapped_list(lambda: self._table_in(schema)) if self.accept("EXCEPT") else ()
        publication = self._upstream_name() if self.accept("PUBLICATION") else None
        definition = nodes.SourceDefinition(server, tables, schema, excepted, publication)
        return nodes.CreateSource(name, definition, if_not_exists)

    def alter_source(self) -> nodes.SourceStatement:
        name = self.parts()
        if self.accept("ADD TABLES"):
            return nodes.AddSourceTables(name, self.wrapped_list(self._table_choice))
        if self.accept("DROP TABLES"):
            return nodes.DropSourceTables(name, self.wrapped_list(self._upstream_parts))
        if self.accept("SET"):
            return nodes.AlterFileSource(name, options=self._file_options())
        if self.at("(") or self.at("FROM"):
            columns = self.wrapped_list(self._typed_column) if self.at("(") else ()
            self.expect("FROM")
            return nodes.AlterFileSource(name, self._files(columns))
        is_paused = self.lookup({"PAUSE": True, "RESUME": False})
        if is_paused is None:
            self.fail("one of ADD TABLES, DROP TABLES, SET, FROM FILES, PAUSE, RESUME")
        return nodes.PauseSource(name, is_paused)

    def refresh_source(self) -> nodes.RefreshSource:
        return nodes.RefreshSource(self.parts(), self.accept("FULL"))

    def drop_source(self) -> nodes.DropSource:
        if_exists = self.accept("IF EXISTS")
        return nodes.DropSource(self.parts(), if_exists, bool(self.lookup({"CASCADE": True, "RESTRICT": False})))

    def show_create_source(self) -> nodes.ShowCreateSource:
        return nodes.ShowCreateSource(self.parts())

    def _files(self, columns: tuple[DeclaredColumn, ...]) -> nodes.FilesDefinition:
        self.expect("FILES")
        pattern, format_ = self.string(), None
        if self.accept("FORMAT"):
            format_ = self.one_of({"CSV": "csv", "JSON": "json", "PARQUET": "parquet"})
        return nodes.FilesDefinition(pattern, columns, format_, self._file_options() if self.accept("WITH") else ())

    def _file_options(self) -> tuple[nodes.FileOption, ...]:
        with self.located():
            options = self.wrapped_list(lambda: self.read(Cursor.option))
            if len(dict(options)) < len(options):
                raise SqlError(State.SYNTAX_ERROR, "conflicting or redundant options")
        return options

    def _typed_column(self) -> DeclaredColumn:
        column = self.declared_column()
        return column if column.type else self.fail("a type")

    def _table_choice(self) -> nodes.TableChoice:
        schema, table = ("public", *self._upstream_parts())[-2:]
        with self.located():
            columns = self.wrapped_list(self._upstream_name) if self.at("(") else ()
            if len(set(columns)) < len(columns):
                raise SqlError(State.DUPLICATE_COLUMN, f"a column of {schema}.{table} is listed more than once")
        return nodes.TableChoice(schema, table, self.name() if self.accept("AS") else table, columns)

    def _table_in(self, schema: str) -> str:
        with self.located():
            *qualifier, table = self._upstream_parts()
            if qualifier not in ([], [schema]):
                raise SqlError(State.SYNTAX_ERROR, f"EXCEPT takes tables of schema {schema}")
        return table

    def _upstream_parts(self) -> Parts:
        first = self._upstream_name()
        return (first, self._upstream_name()) if self.accept(".") else (first,)

    def _upstream_name(self) -> str:
        """Read a name as PostgreSQL does: in lower case unless it is quoted."""
        name = self.name()
        return name if self.cursor.tokens[self._index - 1].kind is TokenKind.QUOTED else fold(name)
