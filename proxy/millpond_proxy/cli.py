"""The `millpond` command. Subcommands import what they need late, because DuckDB and Arrow take a second to load."""

import gc
import json
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click
from scramp import ScramException

from millpond_dialect.errors import SqlError
from millpond_proxy.passwords import Verifier

if TYPE_CHECKING:
    from millpond_proxy.config import Settings


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except SqlError as error:
        raise click.ClickException("\n".join(filter(None, (error.message, error.detail, error.hint)))) from None
    except OSError as error:
        raise click.ClickException(str(error)) from None


def _examples(*lines: str) -> str:
    """Return the end of a command's help. Click leaves the lines of a paragraph that starts with \\b as they are."""
    return "\n".join(["\b", "Examples:", *(f"  {line}" for line in lines)])


@click.group(
    epilog=_examples(
        "millpond serve shop.duckdb",
        "psql -h localhost -p 5433",
        "millpond apply pipeline/ --url postgresql://localhost:5433",
    )
)
@click.version_option(package_name="millpond")
def main() -> None:
    """A PostgreSQL server in front of DuckDB, with materialized views that refresh incrementally."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")


_database = click.argument("database", required=False)
_config = click.option("--config", type=click.Path(dir_okay=False, path_type=Path), help="TOML configuration file.")
_allow_path = click.option(
    "--allow-path", "allow_paths", multiple=True, metavar="DIR", help="A folder or URL prefix that SQL may touch."
)
_sql_dialect = click.option(
    "--sql-dialect", type=click.Choice(["duckdb", "postgres"]), help="Whose meaning SQL has.  [default: duckdb]"
)


def _read_variables(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair and pair.partition("=")[0].isidentifier() for pair in pairs):
        raise click.BadParameter("expected KEY=VALUE, with a KEY of letters, digits and underscores")
    return {key: value for key, _, value in (pair.partition("=") for pair in pairs)}


_variables = click.option(
    "--var",
    "variables",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_read_variables,
    help="Fills :KEY, :'KEY' and :\"KEY\" in the SQL, as in psql.",
)


def _settings(config: Path | None, **options: Any) -> "Settings":
    from millpond_proxy.config import load_settings
    from millpond_proxy.host.exposure import check_cluster, check_private_files

    settings = load_settings(config, **options)
    check_private_files(settings, config)
    check_cluster(settings)
    return settings


@main.command(epilog=_examples("millpond serve shop.duckdb --http-port 8433", "millpond serve --config millpond.toml"))
@_database
@click.option("--host", help="Address or name to listen on.  [default: localhost]")
@click.option("--port", type=int, help="Port to listen on; 0 takes a free one.  [default: 5433]")
@click.option("--http-port", type=int, help="Also serve the page, /metrics and /healthz on this port.  [default: off]")
@_config
@_allow_path
@_sql_dialect
def serve(**options: Any) -> None:
    """Serve DATABASE (default millpond.duckdb; :memory: keeps nothing) until SIGINT or SIGTERM.

    SIGHUP reads the users from the configuration file again.
    """
    gc.disable()  # Starting makes many objects and little garbage.
    from millpond_proxy.serving.service import Service

    with _plain_errors(), Service(settings := _settings(**options)) as service:
        gc.enable()
        click.echo(f"Millpond is serving {settings.database} on {settings.host}, port {service.port}")
        if service.web:
            click.echo(f"Its page is at {service.web.url}")
        service.wait(lambda: _settings(**options))


@main.command(epilog=_examples("millpond run nightly.sql shop.duckdb --var day=2030-06-08"))
@click.argument("script", type=click.File("rb"))
@_database
@_config
@_allow_path
@_sql_dialect
@_variables
@click.option("--quiet", "-q", is_flag=True, help="Print only rows, warnings and errors.")
def run(script: BinaryIO, variables: dict[str, str], quiet: bool, **options: Any) -> None:
    """Apply the SQL in SCRIPT (- is standard input) to DATABASE, and stop at the first error."""
    from millpond_proxy.script.run import run_script

    with _plain_errors():
        raise SystemExit(run_script(script, _settings(**options), variables, quiet=quiet))


class _Deploying(click.Command):
    """A command whose exit status 2 means that there are changes, so that a wrong command line must give 1."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            error.show()
            raise SystemExit(1) from None


def _deployment(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the arguments of `plan` and `apply`."""
    options = [
        click.argument("path", type=click.Path(exists=True, path_type=Path)),
        click.option("--url", required=True, help="The server, as psql takes it."),
        click.option("--name", help="What to call this deployment.  [default: PATH's last part and the variables]"),
        click.option("--prune", is_flag=True, help="Remove what an apply of this name made, and PATH now lacks."),
        _variables,
        click.option("--json", "as_json", is_flag=True, help="Print JSON."),
        click.option(
            "--password/--no-password",
            "-W/-w",
            "asks_password",
            default=None,
            help="Always or never ask for a password.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


@main.command(cls=_Deploying, epilog=_examples("millpond plan pipeline/ --url postgresql://localhost:5433 --prune"))
@_deployment
def plan(**options: Any) -> None:
    """Show what applying the SQL in PATH, a file or a folder, would change on a server.

    The exit status is 0 for no change, 2 for changes and 1 for an error.
    """
    from millpond_proxy.script.deploying import Options, deploy

    raise SystemExit(deploy(Options(**options), applies=False))


@main.command(
    cls=_Deploying,
    epilog=_examples("millpond apply pipeline/ --url postgresql://localhost:5433 --name dev --var env=dev"),
)
@_deployment
def apply(**options: Any) -> None:
    """Give a server the views and sources that the SQL in PATH defines, in one transaction."""
    from millpond_proxy.script.deploying import Options, deploy

    raise SystemExit(deploy(Options(**options), applies=True))


@main.command(epilog=_examples("millpond unwatch shop.duckdb"))
@click.argument("database")
@click.option("--forget", is_flag=True, help="Also drop the definitions, which leaves the views as plain tables.")
def unwatch(database: str, forget: bool) -> None:
    """Take the server's triggers off DATABASE, so that plain DuckDB can MERGE into and ALTER its tables."""
    from millpond_engine.api import unwatch_database

    with _plain_errors():
        click.echo(f"Triggers removed: {unwatch_database(database, forget=forget)}")


@main.command(epilog=_examples("millpond password --read-only dashboards >> millpond.toml"))
@click.argument("user")
@click.option("--read-only", is_flag=True, help="Give the user the role that cannot write.")
@click.option("--restricted", is_flag=True, help="Give the user the role that has only what is granted to it.")
def password(user: str, read_only: bool, restricted: bool) -> None:
    """Ask for USER's password, and print the section to add to the configuration file."""
    if read_only and restricted:
        raise click.UsageError("a user has one role: give --read-only or --restricted")
    typed = click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
    try:
        verifier = Verifier.of_password(typed)
    except ScramException as error:
        raise click.ClickException(f"this password cannot be used: {error}") from None
    click.echo(f"[users.{json.dumps(user, ensure_ascii=False)}]")
    click.echo(f'verifier = "{verifier.format()}"')
    click.echo(f'role = "{"read_only" if read_only else "restricted" if restricted else "read_write"}"')
