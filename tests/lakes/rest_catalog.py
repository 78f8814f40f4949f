"""A server on loopback that speaks Iceberg's REST protocol, and keeps its tables in a SQL catalog."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from pyiceberg import exceptions
from pyiceberg.catalog.rest import CreateTableRequest
from pyiceberg.table import CommitTableRequest, Table

TOKEN = "rest-token-5521"
_STATUSES = {
    exceptions.NoSuchTableError: 404,
    exceptions.NoSuchNamespaceError: 404,
    exceptions.NamespaceAlreadyExistsError: 409,
    exceptions.TableAlreadyExistsError: 409,
    exceptions.CommitFailedException: 409,
}
# Real catalogs name a way to reach the files, which would pass by the server's checks of paths.
_CONFIG = {"py-io-impl": "no.such.FileIO"}


class RestCatalog(ThreadingHTTPServer):
    """It answers only while `answering` is set. The next commit is made but gets `commit_status`, if that is given."""

    def __init__(self, catalog):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.catalog, self.answering, self.commit_status = catalog, threading.Event(), None
        self.answering.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def answer(self, method, path, body):
        match method, path:
            case "GET", ["config"]:
                return 200, {"defaults": {}, "overrides": {"prefix": "main", **_CONFIG}}
            case "POST", ["main", "namespaces"]:
                self.catalog.create_namespace(tuple(json.loads(body)["namespace"]))
                return 200, json.loads(body)
            case "GET", ["main", "namespaces", namespace, "tables", name]:
                return 200, _described(self.catalog.load_table((namespace, name)))
            case "POST", ["main", "namespaces", namespace, "tables"]:
                asked = CreateTableRequest.model_validate({"location": None} | json.loads(body))
                assert asked.stage_create
                staged = self.catalog.create_table_transaction(
                    (namespace, asked.name), asked.table_schema, properties=asked.properties
                )
                return 200, {"metadata": json.loads(staged.table_metadata.model_dump_json()), "config": _CONFIG}
            case "POST", ["main", "namespaces", namespace, "tables", name]:
                asked = CommitTableRequest.model_validate_json(body)
                named = Table((namespace, name), None, "", None, self.catalog)
                done = self.catalog.commit_table(named, asked.requirements, asked.updates)
                status, self.commit_status = self.commit_status, None
                return (status, _error(status, "lost")) if status else (200, _described(done))
        return 400, _error(400, f"{method} {path}")


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not self.server.answering.is_set():
            self.server.answering.wait()
            return
        path = [unquote(part) for part in urlsplit(self.path).path.split("/")[2:]]
        try:
            is_known = self.headers["Authorization"] == f"Bearer {TOKEN}"
            status, answer = self.server.answer(self.command, path, body) if is_known else (401, _error(401, "who?"))
        except tuple(_STATUSES) as error:
            status, answer = _STATUSES[type(error)], _error(_STATUSES[type(error)], str(error))
        data = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *arguments):
        pass


def _described(table):
    metadata = json.loads(table.metadata.model_dump_json())
    return {"metadata-location": table.metadata_location, "metadata": metadata, "config": _CONFIG}


def _error(status, message):
    return {"error": {"message": message, "type": "Exception", "code": status}}
