"""What another account on the machine can do with a server that has no token file, and what the sign-in link adds."""

import getpass
import re

import pytest

from concelier_pipeline.model.event import EVENT_TYPES
from concelier_pipeline.web.access.token_file import TokenFile
from concelier_pipeline.web.app import create_app
from concelier_pipeline_tests.support.api import problem, serving
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cve, osv
from concelier_pipeline_tests.support.sboms import cyclonedx

RECORDS = osv("GHSA-a", cve(1), vector=CRITICAL, package="widget"), osv("GO-1", cve(1), vector=MEDIUM)
RULING = {"advisoryId": cve(1), "reason": "severity-disagree", "why": "Seen.", "acknowledge": True}
PRODUCT, PACKAGE = "secret-product", "pkg:npm/widget@1.0.7"
WATCH = f"/v1/watches/{PRODUCT}"


@pytest.fixture
def watched(tenant, owner):
    tenant.run(*RECORDS)
    owner.put(WATCH, json=cyclonedx(PACKAGE)).raise_for_status()
    tenant.run()


@pytest.mark.parametrize("token", [None, "concelier_wrong"])
def test_nothing_is_written(watched, tenant, owner, common_server, token):
    stranger, front = common_server.client(tenant.tenant, token), f"/t/{tenant.tenant}/"
    for method, path in [
        ("DELETE", WATCH),
        ("PUT", WATCH),
        ("POST", f"{WATCH}/undo"),
        ("POST", "/v1/lnm/corrections"),
        ("POST", "/v1/lnm/decisions"),
        ("POST", "/v1/lnm/decisions/withdrawals"),
    ]:
        assert problem(stranger.request(method, path, json=RULING | {"author": "root"})) == (401, "unauthorized")
    assert stranger.get(front).status_code == 200
    form = RULING | {"choice": "acknowledge", "author": "root", "name": PRODUCT, "remove": "yes"}
    form["formKey"] = stranger.cookies["concelier_form"]
    for path in ("decide", "decide-all", "undo-batch", "withdraw", "watches", "correct"):
        assert stranger.post(front + path, data=form).status_code == 401
    assert stranger.get("/v1/lnm/decisions").json() == {"items": []}
    assert owner.get(WATCH).json()["findings"]


def test_no_route_or_page_shows_a_watch(watched, tenant, client, owner):
    values = {"tenant": tenant.tenant, "watch": PRODUCT, "name": PRODUCT, "number": "1"}
    paths = [
        re.sub(r"\{(\w+)[^}]*\}", lambda parameter: values.get(parameter[1], cve(1)), route.path)
        for included in create_app(tenant.settings, on_loopback=True).routes
        for route in included.original_router.routes
        if "GET" in route.methods
    ]
    paths += [f"/v1/events?type={event_type}" for event_type in EVENT_TYPES]
    paths = [f"{path}?q=widget" if path.endswith("/where") else path for path in paths]
    private = {path for path in paths if re.search(f"{PRODUCT}|{PACKAGE}", owner.get(path).text)}
    assert len(private) >= 5
    answers = {path: client.get(path) for path in paths}
    refused = {path for path, answer in answers.items() if answer.status_code == 401}
    # A flaw's page and a search are public, and name the watches only to the holder of a token.
    assert f"/t/{tenant.tenant}/flaws/{cve(1)}" in private - refused
    assert [path for path in answers.keys() - refused if re.search(f"{PRODUCT}|{PACKAGE}", answers[path].text)] == []
    # Only forms that write, and the judgments, of which this watch has none, need a token and yet name no watch.
    assert [path for path in refused - private if not re.search("/judg|/links/edit", path)] == []


def test_openapi_tells_which_routes_always_need_a_token(client):
    for path, operations in client.get("/openapi.json").json()["paths"].items():
        for method, operation in operations.items():
            is_refused = client.request(method, re.sub(r"\{\w+\}", "x", path)).status_code == 401
            assert is_refused == ({} not in operation.get("security", [{}])), path


def test_the_links_holder_may_state_an_author_and_is_otherwise_the_account(tenant, owner):
    tenant.run(*RECORDS)
    for stated, author in (({"author": "curator"}, "curator"), ({}, getpass.getuser())):
        assert owner.post("/v1/lnm/decisions", json=RULING | stated).json()["decisions"][0]["author"] == author


def test_a_link_works_in_every_worker_of_its_own_server_and_is_not_stored(embedded, home, common_server):
    embedded.run(*RECORDS)
    with serving("--workers", "2") as server:
        assert {server.owner().get("/v1/watches").status_code for _ in range(10)} == {200}
        secret = server.sign_in_link.partition("token=")[2]
        assert not [path for path in home.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]
    assert common_server.client().get("/sign-in", params={"token": secret}).status_code == 401
    assert common_server.client(token=secret).get("/v1/watches").status_code == 401


def test_a_home_with_a_token_gets_no_link_and_its_tokens_work_in_none(home):
    secret = TokenFile(home).create(["default"], "")[1]
    with serving() as server:
        response = server.client().get("/sign-in", params={"token": secret})
        assert "sign-in" not in server.printed()
    assert (response.status_code, list(response.cookies)) == (401, ["concelier_form"])
