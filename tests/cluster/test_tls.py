"""A scheduler and a worker that were started by hand, and take only clients with a certificate."""

from distributed import Security

from tests.cluster.helpers import ON_CLUSTER, cluster_section, last_run, write_sales
from tests.support.checks import assert_equals_its_query
from tests.support.dask import Dask
from tests.support.server import Server


def test_a_view_is_computed_over_tls(tmp_path):
    made, certificate, key = Security.temporary(), tmp_path / "certificate.pem", tmp_path / "key.pem"
    certificate.write_text(made.tls_ca_file)
    key.write_text(made.tls_client_key)
    with Dask(tmp_path / "dask", "--tls-ca-file", certificate, "--tls-cert", certificate, "--tls-key", key) as dask:
        dask.start_workers(1)
        assert dask.address.startswith("tls://")
        config = cluster_section("scratch", scheduler=dask.address)
        config += f"[cluster.tls]\nauthority = '{certificate}'\ncertificate = '{certificate}'\nkey = '{key}'\n"
        with Server(tmp_path, config=config) as server, server.connect() as db:
            write_sales(db, "data", range(2))
            db.execute(f"CREATE MATERIALIZED VIEW v {ON_CLUSTER} AS SELECT sum(kg) FROM 'data/*.parquet'")
            assert last_run(db, "v")[1] > 0
            assert_equals_its_query(db, "v")
