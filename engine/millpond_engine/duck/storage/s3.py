"""Requests to S3 through s3fs: a client for each secret, and short errors that name the cause."""

import io
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, NamedTuple

from millpond_dialect.errors import SqlError, State
from millpond_engine.duck.paths import require_no_parent_steps
from millpond_engine.duck.storage.extra import is_installed, require_library
from millpond_engine.model.secrets import S3_PREFIX, S3Secret, secret_for
from millpond_engine.model.settings import EngineSettings

WITH_VERSIONS = "?versions="
"""At the end of a pattern for DuckDB's `glob`, has this and the object's `Version` as JSON added to each URL."""

_ATTEMPTS = 4
_READ_AHEAD_BYTES = 8 << 20
_DENIED = (State.INSUFFICIENT_PRIVILEGE, "access is denied; check the keys and the rights of its [secrets] section")
_THROTTLED = (State.CONNECTION_FAILURE, f"the store is throttling requests, and refused {_ATTEMPTS} attempts")
_CHANGED = (State.OBJECT_IN_USE, "it changed while it was being read")
_TIMED_OUT = (State.CONNECTION_FAILURE, "the store did not answer within timeout_seconds")
_MISSING = (State.UNDEFINED_FILE, "there is no such object")
# By S3's error code or the exception's class. The answer to a HEAD request has only its status for a code.
_CAUSES = {
    **dict.fromkeys(("401", "403", "AccessDenied"), _DENIED),
    **dict.fromkeys(("429", "503", "SlowDown", "TooManyRequests", "RequestLimitExceeded"), _THROTTLED),
    **dict.fromkeys(("412", "PreconditionFailed", "FileExpired", "InvalidRange"), _CHANGED),
    **dict.fromkeys(("ReadTimeoutError", "ConnectTimeoutError", "AioReadTimeoutError", "TimeoutError"), _TIMED_OUT),
    **dict.fromkeys(("404", "NoSuchKey", "FileNotFoundError"), _MISSING),
    "InvalidAccessKeyId": (State.INSUFFICIENT_PRIVILEGE, "the store does not know the key_id of its [secrets] section"),
    "SignatureDoesNotMatch": (State.INSUFFICIENT_PRIVILEGE, "the secret in its [secrets] section is wrong"),
    "ExpiredToken": (State.INSUFFICIENT_PRIVILEGE, "the session_token of its [secrets] section has expired"),
    "NoCredentialsError": (State.INSUFFICIENT_PRIVILEGE, "the credential chain found no credentials"),
    "InvalidObjectState": (State.OBJECT_NOT_IN_PREREQUISITE_STATE, "it is archived, and must be restored first"),
    "NoSuchBucket": (State.UNDEFINED_FILE, "there is no such bucket"),
    "EndpointConnectionError": (State.CONNECTION_FAILURE, "the store's endpoint cannot be reached"),
    "SSLError": (State.CONNECTION_FAILURE, "TLS failed; check the endpoint's certificate, and use_ssl"),
}


class Version(NamedTuple):
    size: int
    etag: str


def serves_s3(settings: EngineSettings) -> bool:
    """Return whether DuckDB reaches S3 through s3fs. Otherwise it is left to its extension httpfs."""
    is_used = settings.secrets or any(path.startswith(S3_PREFIX) for path in settings.readable_paths)
    return bool(is_used) and "httpfs" not in settings.extensions and is_installed("s3fs")


class S3Clients:
    """The s3fs clients of the configured secrets. Each is made when it is first needed, and caches no listing."""

    def __init__(self, secrets: Mapping[str, S3Secret]) -> None:
        self._secrets = secrets
        self._clients: dict[S3Secret, Any] = {}
        self._lock = threading.Lock()

    @contextmanager
    def reaching(self, url: str) -> Iterator[Any]:
        """Give the `S3FileSystem` for a URL, and turn any failure within the context into a SqlError."""
        require_no_parent_steps(url)
        secret = secret_for(self._secrets, url)
        try:
            with self._lock:
                if secret not in self._clients:
                    self._clients[secret] = _client(secret)
            yield self._clients[secret]
        except (SqlError, MemoryError):
            raise
        except Exception as error:
            raise _explain(url, error) from None

    def objects(self, pattern: str) -> dict[str, Version]:
        """Return the version of each object that a glob matches, by URL.

        s3fs's own glob is not used, because it takes a listing that failed for an empty one.
        """
        with self.reaching(pattern) as client:
            from fsspec.utils import glob_translate

            bucket, _, keys = pattern.removeprefix(S3_PREFIX).partition("/")
            prefix = re.split(r"[*?[]", keys)[0]
            if prefix == keys:
                return {pattern: version} if (version := self.head(pattern)) else {}
            rest, matches = keys[len(prefix) :], re.compile(glob_translate(keys)).match
            request = {"Bucket": bucket, "Prefix": prefix} | ({} if "/" in rest or "**" in rest else {"Delimiter": "/"})
            found = {}
            while True:
                page = client.call_s3("list_objects_v2", **request)
                for each in page.get("Contents", ()):
                    if matches(each["Key"]) and not each["Key"].endswith("/"):
                        found[f"{S3_PREFIX}{bucket}/{each['Key']}"] = Version(each["Size"], each["ETag"])
                if not page.get("IsTruncated"):
                    return found
                request["ContinuationToken"] = page["NextContinuationToken"]

    def head(self, url: str) -> Version | None:
        """Return the object's version, or None if there is no such object."""
        bucket, _, key = url.removeprefix(S3_PREFIX).partition("/")
        with self.reaching(url) as client, suppress(FileNotFoundError):
            if key and not key.endswith("/"):
                head = client.call_s3("head_object", Bucket=bucket, Key=key)
                return Version(head["ContentLength"], head["ETag"])
        return None

    @contextmanager
    def opened(self, url: str, size: int) -> Iterator[BinaryIO]:
        """Open an object of a known size, to read it from start to end."""
        with self.reaching(url) as client:
            file = client.open(url, size=size, block_size=_READ_AHEAD_BYTES)
        with file:
            yield io.BufferedReader(_Download(self, url, file))


class _Download(io.RawIOBase):
    """Explains the failures of reads, and only those: an error of whatever parses the bytes is not the store's."""

    def __init__(self, clients: S3Clients, url: str, file: Any) -> None:
        self._clients, self._url, self._file = clients, url, file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with self._clients.reaching(self._url):
            return int(self._file.readinto(buffer))


def _client(secret: S3Secret) -> Any:
    require_library("s3fs", "S3")
    from s3fs import S3FileSystem

    key, password, token = (
        each and each.get_secret_value() for each in (secret.key_id, secret.secret, secret.session_token)
    )
    client = S3FileSystem(
        anon=secret.is_anonymous,
        key=key,
        secret=password,
        token=token,
        endpoint_url=secret.endpoint_url,
        use_ssl=secret.use_ssl,
        client_kwargs={"region_name": secret.region},
        config_kwargs={
            "connect_timeout": secret.timeout_seconds,
            "read_timeout": secret.timeout_seconds,
            "retries": {"mode": "standard", "total_max_attempts": _ATTEMPTS},
            "s3": {"addressing_style": {"vhost": "virtual", "path": "path", None: "auto"}[secret.url_style]},
            # Otherwise the environment could send the requests elsewhere, or have the metadata service asked.
            "ignore_configured_endpoint_urls": True,
            "defaults_mode": "legacy",
        },
        use_listings_cache=False,
        skip_instance_cache=True,
    )
    client.retries = 1  # its own retries would multiply those of botocore
    return client


def _explain(url: str, error: BaseException) -> SqlError:
    """Describe a failed request without the store's own message, which may quote the key."""
    names: list[str] = []
    link: BaseException | None = error
    while link:
        response = getattr(link, "response", None)
        code = response.get("Error", {}).get("Code") if isinstance(response, dict) else None
        names = [code, *names] if code else [*names, type(link).__name__]
        link = link.__cause__ or link.__context__
    unknown = (State.CONNECTION_FAILURE, f"the request failed with {names[0]}")
    state, cause = next((_CAUSES[name] for name in names if name in _CAUSES), unknown)
    return SqlError(state, f'Cannot access "{url}": {cause}')
