"""What the engine takes from the configuration file."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AnyHttpUrl,
    BaseModel,
    ByteSize,
    ConfigDict,
    Field,
    FilePath,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    TypeAdapter,
    field_validator,
    model_validator,
)


class Section(BaseModel):
    """A table of the configuration file. A key that it does not declare is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class PipelineSettings(Section):
    mode: Literal["triggered", "continuous"] = "triggered"
    timers: bool = True
    workers: PositiveInt = 4
    file_poll_seconds: PositiveFloat = 3
    opaque_poll_seconds: PositiveFloat = 600
    active_check_seconds: PositiveFloat = 30
    conflict_wait_seconds: PositiveFloat = 30
    runs_kept_per_view: PositiveInt = 10_000
    min_change_log_rows: NonNegativeInt = 100_000
    subscriber_backlog_size: ByteSize = ByteSize(64 << 20)


class Attachment(Section):
    path: str
    read_only: bool = False
    options: dict[str, str | int | bool] = {}


class TargetSettings(Section):
    url: SecretStr


class SourceSettings(Section):
    """`timeout_seconds` is how long the server may leave a short statement unanswered."""

    url: SecretStr
    timeout_seconds: PositiveFloat = 10


AlertEvent = Literal["failed", "recovered", "inactive", "violation", "late"]


class AlertSettings(Section):
    """A webhook, and the events that it gets. Only with `include_values` do they quote errors, which can hold rows."""

    url: SecretStr
    on: tuple[AlertEvent, ...] = get_args(AlertEvent)
    include_values: bool = False
    timeout_seconds: PositiveFloat = 10

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: SecretStr) -> SecretStr:
        try:
            TypeAdapter(AnyHttpUrl).validate_python(url.get_secret_value())
        except ValueError:
            raise ValueError("expected an http:// or https:// URL") from None
        return url


class DeltaSettings(Section):
    """A folder with a folder for each namespace, and in that one for each table."""

    type: Literal["delta"]
    path: str

    @property
    def folder(self) -> str | None:
        return self.path


class IcebergSettings(Section):
    """An Iceberg catalog. Keys that are not declared here are its `properties`, as pyiceberg names them."""

    type: Literal["iceberg"]
    catalog_type: Literal["rest", "sql", "glue", "hive", "dynamodb", "bigquery"] | None = None
    catalog_name: str | None = None
    properties: dict[str, SecretStr] = {}

    @model_validator(mode="before")
    @classmethod
    def _gather_properties(cls, keys: Any) -> Any:
        own = {key: keys[key] for key in keys.keys() & cls.model_fields.keys()}
        others = {key: value for key, value in keys.items() if key not in own}
        return own | {"properties": _flattened(own.get("properties", {})) | _flattened(others)}

    @property
    def folder(self) -> str | None:
        """The warehouse, unless that is only a name by which a REST catalog knows it."""
        uri, warehouse = (self.properties.get(key, SecretStr("")).get_secret_value() for key in ("uri", "warehouse"))
        return warehouse if warehouse and (":/" in warehouse or not uri.startswith("http")) else None


def _flattened(table: dict[str, Any], prefix: str = "") -> dict[str, str]:
    """Return a table's values as text under dotted keys, since TOML reads `a.b = 1` as a table within a table."""
    flat: dict[str, str] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            flat |= _flattened(value, f"{prefix}{key}.")
        else:
            flat[prefix + key] = str(value).lower() if isinstance(value, bool) else str(value)
    return flat


class ClusterTls(Section):
    authority: FilePath
    certificate: FilePath
    key: FilePath


class ClusterSettings(Section):
    """A Dask `scheduler`, or a number of local `workers`. `scratch` is a folder or URL that they all share.

    A view is computed there if it reads a `large_input` of files. `broadcast_size` is the most that is sent to every
    task, by default a share of a worker's memory.
    """

    scheduler: str | None = None
    workers: PositiveInt | None = None
    worker_memory: ByteSize | None = None
    scratch: str
    tls: ClusterTls | None = None
    allow_unencrypted: bool = False
    large_input: ByteSize = ByteSize(10**9)
    task_size: Annotated[ByteSize, Field(gt=0)] = ByteSize(256 << 20)
    broadcast_size: ByteSize | None = None
    timeout_seconds: PositiveFloat = 30

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.scheduler is None) == (self.workers is None):
            raise ValueError("give either a scheduler or a number of workers")
        if self.scheduler and self.worker_memory:
            raise ValueError("worker_memory is for local workers; give others --memory-limit")
        if (self.tls is not None) != (self.scheduler or "").startswith("tls://"):
            raise ValueError("[cluster.tls] and a scheduler that starts with tls:// need each other")
        return self


class EngineSettings(Section):
    """The engine's settings. `allow_paths` are the folders and URL prefixes that SQL may use, besides `data_folder`."""

    database: str = "millpond.duckdb"
    data_folder: Path = Path("data")
    lakes: dict[str, Annotated[DeltaSettings | IcebergSettings, Field(discriminator="type")]] = {}
    cluster: ClusterSettings | None = None
    allow_paths: tuple[str, ...] = ()
    extensions: tuple[str, ...] = ()
    duckdb: dict[str, str | int | float | bool] = {}
    secrets: dict[str, dict[str, SecretStr | bool | float]] = {}
    attach: dict[str, Attachment] = {}
    targets: dict[str, TargetSettings] = {}
    sources: dict[str, SourceSettings] = {}
    alerts: dict[str, AlertSettings] = {}
    pipeline: PipelineSettings = PipelineSettings()

    @property
    def own_folders(self) -> list[str]:
        """The lakes' folders and the cluster's, in which the server writes and clients only read."""
        folders = (lake.folder for lake in self.lakes.values())
        return [*filter(None, folders), *([self.cluster.scratch] if self.cluster else [])]

    @property
    def readable_paths(self) -> list[str]:
        """Every folder and URL prefix that DuckDB may use."""
        return list(dict.fromkeys([str(self.data_folder), *self.allow_paths, *self.own_folders]))
