"""The `millpond` command."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from scramp import ScramException

from millpond_dialect.errors import SqlError
from millpond_proxy.config import load_settings
from millpond_proxy.exposure import check_private_files
from millpond_proxy.passwords import Verifier


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except SqlError as error:
        raise click.ClickException("\n".join(filter(None, (error.message, error.detail, error.hint)))) from None
    except OSError as error:
        raise click.ClickException(str(error)) from None


@click.group()
@click.version_option(package_name="millpond")
def main() -> None:
    """A PostgreSQL server in front of DuckDB, with materialized views that refresh incrementally."""
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")


@main.command()
@click.argument("database", required=False)
@click.option("--host", help="Address or name to listen on.  [default: localhost]")
@click.option("--port", type=int, help="Port to listen on; 0 takes a free one.  [default: 5433]")
@click.option("--config", type=click.Path(dir_okay=False, path_type=Path), help="TOML configuration file.")
@click.option("--allow-path", multiple=True, metavar="DIR", help="A folder or URL prefix that SQL may read and write.")
def serve(
    database: str | None, host: str | None, port: int | None, config: Path | None, allow_path: tuple[str, ...]
) -> None:
    """Serve DATABASE (default millpond.duckdb; :memory: keeps nothing) until SIGINT or SIGTERM."""
    from millpond_proxy.service import Service  # DuckDB and Arrow take a second to load, which --help need not pay

    with _plain_errors():
        settings = load_settings(config, allow_path, database=database, host=host, port=port)
        check_private_files(settings, config)
        with Service(settings) as service:
            click.echo(f"Millpond is serving {settings.database} on {settings.host}, port {service.port}")
            service.wait()


@main.command()
@click.argument("user")
@click.option("--read-only", is_flag=True, help="Give the user the role that cannot write.")
def password(user: str, read_only: bool) -> None:
    """Ask for USER's password, and print the section to add to the configuration file."""
    typed = click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
    try:
        verifier = Verifier.of_password(typed)
    except ScramException as error:
        raise click.ClickException(f"this password cannot be used: {error}") from None
    click.echo(f"[users.{json.dumps(user, ensure_ascii=False)}]")
    click.echo(f'verifier = "{verifier.format()}"')
    click.echo(f'role = "{"read_only" if read_only else "read_write"}"')
