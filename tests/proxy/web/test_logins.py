"""The page has the server's users and its certificate."""

import ssl

import httpx
import pytest

from millpond_proxy.accounts import Accounts
from millpond_proxy.config import Settings
from millpond_proxy.passwords import Verifier
from millpond_proxy.web.access import Access
from tests.proxy.web.browser import page_url
from tests.support.server import ForkedServer

PASSWORD = "pä:ss word"
PRIVATE = ("/", "/app.js", "/api/overview", "/api/view?name=v", "/metrics", "/healthz/../metrics", "/missing")


@pytest.fixture(scope="module")
def secured(tmp_path_factory, tls):
    config = f"""
        http_port = 0
        tls = {{ certificate = '{tls["certificate"]}', key = '{tls["key"]}' }}
        users."zoë" = {{ verifier = '{Verifier.of_password(PASSWORD).format()}', role = 'read_only' }}
    """
    with ForkedServer(tmp_path_factory.mktemp("secured"), config=config) as server:
        trusted = ssl.create_default_context(cafile=tls["certificate"])
        with httpx.Client(base_url=page_url(server), verify=trusted, trust_env=False, timeout=60) as client:
            yield client
            assert server.stop() == 0
    assert "Traceback" not in server.log
    assert "ss word" not in server.log


def test_a_user_gets_in_over_tls(secured):
    assert secured.base_url.scheme == "https"
    assert secured.get("/api/overview", auth=("zoë", PASSWORD)).json()["views"] == []
    assert "millpond_connections" in secured.get("/metrics", auth=("zoë", PASSWORD)).text


def test_there_is_no_way_in_without_tls(secured):
    with pytest.raises(httpx.TransportError):
        secured.get(secured.base_url.copy_with(scheme="http"))


@pytest.mark.parametrize("login", [None, ("zoë", PASSWORD + "!"), ("zoë", ""), ("zoë", "\a"), ("nobody", PASSWORD)])
def test_others_get_one_and_the_same_refusal(secured, login):
    answers = [secured.get(path, auth=login) for path in PRIVATE]
    assert {(each.status_code, each.text) for each in answers} == {(401, "Log in as one of the server's users.\n")}
    assert answers[0].headers["www-authenticate"].startswith("Basic ")
    assert not answers[PRIVATE.index("/api/overview")].headers["www-authenticate"].startswith("Basic ")


@pytest.mark.parametrize("header", [b"Basic", b"Basic a", b"Basic /w==", b"Basic \xff", b"Bearer em/DqzpwYXNz"])
def test_a_malformed_login_is_refused(secured, header):
    assert secured.get("/", headers={b"Authorization": header}).status_code == 401


def test_health_needs_no_login(secured):
    assert secured.get("/healthz").text == "ok\n"


def test_a_server_for_other_machines_answers_to_any_name():
    assert Access(Settings(host="*"), Accounts({}), is_local=False).serves_host("pond.example.test:8433")
