"""One server with four lakes: a Delta and an Iceberg one, each in a local folder and on S3."""

import itertools

import pytest

from tests.lakes.rest_catalog import TOKEN, RestCatalog
from tests.lakes.tables import DeltaLake, IcebergLake
from tests.support.s3 import secret_section
from tests.support.server import ForkedServer

_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def lakes(tmp_path_factory, s3):
    folder, bucket = tmp_path_factory.mktemp("lakes"), s3.new_bucket()
    made = [
        DeltaLake("delta", folder / "delta"),
        IcebergLake("ice", folder / "ice", folder / "ice.db"),
        DeltaLake("delta_s3", f"{bucket}/delta", s3),
        IcebergLake("ice_s3", f"{bucket}/ice", folder / "ice_s3.db", s3),
    ]
    return {lake.name: lake for lake in made}


@pytest.fixture(scope="session")
def rest_catalog(lakes):
    """It serves the tables of the lake `ice`, which the server also has as the lake `rest`."""
    with RestCatalog(lakes["ice"].catalog) as server:
        yield server


@pytest.fixture(scope="session")
def lake_config(lakes, rest_catalog, s3):
    rest = f'[lakes.rest]\ntype = "iceberg"\nuri = "http://127.0.0.1:{rest_catalog.server_port}"\n'
    rest += f'token = "{TOKEN}"\nwarehouse = "by name"\ntimeout_seconds = 2\n'
    return "".join(lake.config for lake in lakes.values()) + rest + secret_section(s3.port)


@pytest.fixture(scope="session")
def lake_server(tmp_path_factory, lake_config):
    config = f"{lake_config}[pipeline]\nfile_poll_seconds = 0.05\n"
    with ForkedServer(tmp_path_factory.mktemp("lake_server"), config=config) as server:
        yield server


@pytest.fixture
def database(lake_server):
    with lake_server.fresh_database() as endpoint:
        yield endpoint


@pytest.fixture
def new_table(lakes):
    """`new_table(lake)` gives a table with an unused name, which does not exist yet."""
    return lambda lake: lakes[lake].table(f"t{next(_numbers)}")


@pytest.fixture(params=["delta", "ice"])
def table(request, new_table):
    return new_table(request.param)


@pytest.fixture(params=["delta", "ice", "delta_s3", "ice_s3"])
def table_anywhere(request, new_table):
    return new_table(request.param)
