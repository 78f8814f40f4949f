"""Refuses to start with a configuration that would expose data or credentials."""

import ipaddress
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from millpond_proxy.config import Settings, config_error


def is_loopback(address: str) -> bool:
    parsed = ipaddress.ip_address(address)
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_loopback


def check_addresses(settings: Settings, addresses: Iterable[str]) -> None:
    """Refuse to listen beyond loopback without users, or without TLS unless that is waived."""
    if all(is_loopback(address) for address in addresses):
        return
    if not settings.users:
        raise config_error(
            f'"{settings.host}" is not a loopback address, and no users are configured',
            "Add [users.NAME] to the configuration file; `millpond password NAME` writes the section.",
        )
    if not (settings.tls or settings.allow_unencrypted):
        raise config_error(
            f'"{settings.host}" is not a loopback address, and TLS is not configured',
            "Add [tls] with a certificate and a key to the configuration file, or set allow_unencrypted = true.",
        )


def check_cluster(settings: Settings) -> None:
    """Refuse a scheduler beyond loopback without TLS, unless that is waived. Tasks carry code and credentials."""
    cluster = settings.cluster
    if not (cluster and cluster.scheduler) or cluster.tls or cluster.allow_unencrypted or settings.allow_unencrypted:
        return
    with suppress(ValueError):
        host = urlsplit("//" + cluster.scheduler.rpartition("://")[2]).hostname or ""
        if host == "localhost" or is_loopback(host):
            return
    raise config_error(
        f'the scheduler "{cluster.scheduler}" is not on a loopback address, and TLS is not configured',
        "Give it as tls://... with [cluster.tls], or set allow_unencrypted = true in [cluster].",
    )


def check_private_files(settings: Settings, config_file: Path | None) -> None:
    """Refuse a TLS key or credentials in an allowed folder, where SQL could read and replace them."""
    private = {"the TLS key": settings.tls.key} if settings.tls else {}
    if settings.cluster and settings.cluster.tls:
        private["the cluster's TLS key"] = settings.cluster.tls.key
    if config_file and _has_credentials(settings):
        private["a configuration file with credentials"] = config_file
    for folder in settings.readable_paths:
        for description, file in private.items():
            if _holds(Path(folder).expanduser().resolve(), file):
                raise config_error(
                    f'the allowed folder "{folder}" holds {description}, {file}',
                    "Move the file out, or give --allow-path a narrower folder.",
                )


def _holds(folder: Path, file: Path) -> bool:
    """Return whether the file, or a link by which it is named, is in the folder."""
    return any(path.is_relative_to(folder) for path in (file.resolve(), file.parent.resolve()))


def _has_credentials(settings: Settings) -> bool:
    connection_strings = (
        attached.options or "password" in attached.path or "@" in attached.path for attached in settings.attach.values()
    )
    secret_settings = (word in name for name in settings.duckdb for word in ("secret", "password", "token", "key"))
    return any(
        (settings.users, settings.secrets, settings.targets, settings.sources, *connection_strings, *secret_settings)
    )
