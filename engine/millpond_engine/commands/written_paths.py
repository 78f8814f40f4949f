"""Finding the files that a statement writes, and keeping those out of lakes and the cluster's folder."""

from collections.abc import Iterator

from millpond_dialect.classifying.statement import Statement
from millpond_dialect.errors import SqlError, State
from millpond_dialect.lexing.tokens import Token, TokenKind, bracket_partners
from millpond_engine.duck.paths import require_clients_path
from millpond_engine.duck.results import Values, by_number
from millpond_engine.model.settings import EngineSettings

_WORDS = frozenset({"copy", "export", "attach"})


def check_written_paths(settings: EngineSettings, statement: Statement, values: Values) -> None:
    """Refuse a COPY, EXPORT or ATTACH that would write in one of the server's own folders."""
    if statement.words.isdisjoint(_WORDS) or not settings.own_folders:
        return
    tokens = statement.tokens
    for at in _path_positions(statement):
        token = tokens[at]
        path = _value(tokens, at, values) if token.key in ("$", "?") else token.value
        if token.key == "(" or not isinstance(path, str):
            message = "With a lake or a cluster, COPY takes its path in quotes or as a parameter of the protocol"
            raise SqlError(State.FEATURE_NOT_SUPPORTED, message)
        if token.key != "stdout" and not path.startswith(":memory:"):
            require_clients_path(settings, path)


def _path_positions(statement: Statement) -> Iterator[int]:
    """Yield the index of each path's first token. A COPY may also be the body of a CTE, an EXPLAIN or a PREPARE."""
    tokens = statement.tokens
    partners = bracket_partners(tokens)
    for start, first in enumerate(tokens):
        if first.key in ("export", "attach") and statement.command.startswith((first.key.upper(), "EXPLAIN")):
            yield from [at for at in range(start, len(tokens)) if tokens[at].kind is TokenKind.STRING][:1]
        elif first.key == "copy":
            at = start + 1
            while at < len(tokens) - 1 and tokens[at].key not in ("to", "from", ")", ","):
                at = partners.get(at, at) + 1
            if at < len(tokens) - 1 and tokens[at].key == "to":
                yield at + 1


def _value(tokens: list[Token], at: int, values: Values) -> object:
    """Return the value of the parameter that starts at this index, or None if it has none."""
    named = by_number(values)
    if tokens[at].key == "?":
        return named.get(str(sum(token.key == "?" for token in tokens[: at + 1])))
    return named.get("".join(token.text for token in tokens[at + 1 : at + 2]))
