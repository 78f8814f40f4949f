"""Which paths and URLs may be used. DuckDB checks those that it opens; any other reader calls `require_allowed`."""

from collections.abc import Sequence
from pathlib import Path

from millpond_dialect.errors import SqlError, State
from millpond_engine.model.settings import EngineSettings


def allowed_folders(settings: EngineSettings) -> list[str]:
    """Return the absolute folders and the URL prefixes that SQL may use, each with a final slash."""
    return [*map(_as_prefix, settings.readable_paths)]


def _as_prefix(place: str) -> str:
    return canonical(place).removesuffix("/") + "/"


def canonical(path: str) -> str:
    """Return a URL as it is, and a local path or file: URL as an absolute path without links."""
    local = path.removeprefix("file://") if path.startswith("file:///") else path.removeprefix("file:")
    return path if "://" in local else str(Path(local).resolve())


def require_allowed(settings: EngineSettings, path: str) -> None:
    """Refuse a file, folder or URL that is outside the data folder and `allow_paths` (42501)."""
    require_within(allowed_folders(settings), path)


def require_clients_path(settings: EngineSettings, path: str) -> None:
    """Refuse to let a client write in or over one of the server's own folders, unless that place is allowed by name."""
    written, named = _as_prefix(path), [*map(_as_prefix, (str(settings.data_folder), *settings.allow_paths))]
    for folder in map(_as_prefix, settings.own_folders):
        is_allowed = any(each.startswith(folder) and written.startswith(each) for each in named)
        if (written.startswith(folder) or folder.startswith(written)) and not is_allowed:
            message = f'Cannot write "{path}": "{folder}" belongs to a lake or to the cluster'
            hint = "Write somewhere else, or publish a view to the lake with MATERIALIZED_TABLE."
            raise SqlError(State.INSUFFICIENT_PRIVILEGE, message, hint=hint)


def require_within(folders: Sequence[str], path: str) -> None:
    """Refuse a path that is in none of the folders that `allowed_folders` gave."""
    require_no_parent_steps(path)
    if not f"{canonical(path)}/".startswith(tuple(folders)):
        raise outside_allowed_folders(f'Cannot access "{path}"')


def require_no_parent_steps(path: str) -> None:
    """Refuse a URL with a `..` segment, which some stores would resolve to an object outside the allowed prefix."""
    if "://" in path and not path.startswith("file:") and ".." in path.split("/"):
        raise SqlError(State.INSUFFICIENT_PRIVILEGE, f'Cannot access "{path}": a URL may not contain ".."')


def outside_allowed_folders(refusal: str) -> SqlError:
    return SqlError(
        State.INSUFFICIENT_PRIVILEGE,
        f"{refusal}: it is outside the data folder and the --allow-path folders",
        hint="Start the server with --allow-path for its folder, or add that to allow_paths in the configuration.",
    )
