"""PostgreSQL's search path on DuckDB's, which refuses a schema that does not exist."""

from millpond_dialect.cursor import Cursor
from millpond_dialect.errors import SqlError, State
from millpond_dialect.nodes import Parts
from millpond_dialect.quoting import fold, quote_name
from millpond_engine.session import Session

_ALWAYS_SEARCHED = frozenset({"pg_catalog", "pg_temp", "information_schema"})


def entries(path: str) -> list[Parts]:
    cursor = Cursor(path.replace('"$user"', "$user").replace("$user", '"$user"'))
    found = [] if cursor.done or path == '""' else cursor.separated(cursor.parts)
    cursor.expect_end()
    return found


class SearchPath:
    """Gives DuckDB the entries that exist, and takes up the others once they do."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._database, self.default = session.home
        self._incomplete: str | None = None
        self._checked_in = session.schema_version

    def apply(self, path: str | None) -> None:
        if path is None:
            self._session.configure("search_path", None)
            self._incomplete = None
            return
        wanted = self._wanted(path)
        self._checked_in = self._session.schema_version
        existing = [found for entry in wanted if (found := next(filter(self._exists, self._readings(entry)), None))]
        self._session.configure("search_path", ",".join(existing) or quote_name(self._database, "main"))
        self._incomplete = path if len(existing) < len(wanted) else None

    def catch_up(self) -> None:
        if self._incomplete and self._checked_in != self._session.schema_version:
            self.apply(self._incomplete)

    def _wanted(self, path: str) -> list[Parts]:
        try:
            listed = entries(path)
        except SqlError:
            raise SqlError(
                State.INVALID_PARAMETER_VALUE, f'invalid value for parameter "search_path": "{path}"'
            ) from None
        named = [(self._session.user,) if entry == ("$user",) else entry for entry in listed]
        return [entry for entry in named if fold(entry[-1]) not in _ALWAYS_SEARCHED]

    def _readings(self, entry: Parts) -> list[str]:
        """A bare name is a schema of the client's database, or else a database."""
        if len(entry) > 1:
            return [quote_name(*entry)]
        return [quote_name(self._database, *entry), quote_name(*entry, "public"), quote_name(*entry, "main")]

    def _exists(self, entry: str) -> bool:
        try:
            self._session.configure("search_path", entry)
        except SqlError as error:
            if error.state not in (State.INVALID_SCHEMA_NAME, State.INVALID_CATALOG_NAME):
                raise
            return False
        return True
