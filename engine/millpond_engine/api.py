"""The engine's interface. The proxy imports nothing of the engine but this module and `codecs`."""

from millpond_engine.app.engine import Engine
from millpond_engine.app.plans import PLAN_COLUMN, plan_type
from millpond_engine.app.session import Session
from millpond_engine.capture.unwatching import unwatch as unwatch_database
from millpond_engine.commands.access.allowed import refusal
from millpond_engine.commands.bulk.batch.form import Form as BatchForm
from millpond_engine.commands.bulk.batch.form import read_form as read_batch_form
from millpond_engine.commands.bulk.batch.planner import ParameterColumns
from millpond_engine.commands.bulk.copy.load import CopyIn
from millpond_engine.commands.bulk.copy.opening import CopyRows
from millpond_engine.commands.bulk.copy.syntax import parse_copy
from millpond_engine.commands.plan.declarations import Input as DeploymentInput
from millpond_engine.commands.plan.declarations import location
from millpond_engine.commands.plan.deploying import Deployment
from millpond_engine.commands.remote.parameters import as_constant
from millpond_engine.commands.writes.sequence_notes import SEQUENCE_NOTE
from millpond_engine.duck.configuration import SESSION_SETTINGS, path_text
from millpond_engine.duck.errors import translate
from millpond_engine.duck.opening import DEFAULT_SCHEMA
from millpond_engine.duck.parsing import evaluate, parse_only
from millpond_engine.duck.results import Notice, Result, Values
from millpond_engine.duck.seam import Signature
from millpond_engine.model.names import CATALOG_PREFIX, RESERVED_PREFIX, Name
from millpond_engine.model.privileges import Role, user_changed
from millpond_engine.model.records import View
from millpond_engine.model.settings import EngineSettings, Section
from millpond_engine.publish.channels import Notification
from millpond_engine.publish.subscriptions.stream import ChangeStream
from millpond_engine.publish.subscriptions.subscription import Subscription
from millpond_engine.query.postgres.additions import uses_additions
from millpond_engine.query.postgres.definitions import POSTGRES_FUNCTIONS
from millpond_engine.query.postgres.identifiers import quoted_identifier
from millpond_engine.query.postgres.markers import with_markers
from millpond_engine.query.postgres.names import result_name
from millpond_engine.query.postgres.patterns import refuse_ambiguous_like
from millpond_engine.refresh.record import Record
from millpond_engine.refresh.run import not_found
from millpond_engine.remote.references import target_names
from millpond_engine.store.locks.modes import LockType, Mode, Scope
from millpond_engine.store.schema_cache import SchemaCache
from millpond_engine.store.transactions.block import Isolation
from millpond_engine.store.transactor import MAY_INVALIDATE, SERVER_USER

__all__ = [
    "CATALOG_PREFIX",
    "DEFAULT_SCHEMA",
    "MAY_INVALIDATE",
    "PLAN_COLUMN",
    "POSTGRES_FUNCTIONS",
    "RESERVED_PREFIX",
    "SEQUENCE_NOTE",
    "SERVER_USER",
    "SESSION_SETTINGS",
    "BatchForm",
    "ChangeStream",
    "CopyIn",
    "CopyRows",
    "Deployment",
    "DeploymentInput",
    "Engine",
    "EngineSettings",
    "Isolation",
    "LockType",
    "Mode",
    "Name",
    "Notice",
    "Notification",
    "ParameterColumns",
    "Record",
    "Result",
    "Role",
    "SchemaCache",
    "Scope",
    "Section",
    "Session",
    "Signature",
    "Subscription",
    "Values",
    "View",
    "as_constant",
    "evaluate",
    "location",
    "not_found",
    "parse_copy",
    "parse_only",
    "path_text",
    "plan_type",
    "quoted_identifier",
    "read_batch_form",
    "refusal",
    "refuse_ambiguous_like",
    "result_name",
    "target_names",
    "translate",
    "unwatch_database",
    "user_changed",
    "uses_additions",
    "with_markers",
]
