import stat

import pytest

from concelier_pipeline.store.opening import list_tenants
from concelier_pipeline.web.access.addresses import is_loopback
from concelier_pipeline.web.access.token_file import TokenFile
from concelier_pipeline_tests.support.api import linkset, problem, scrape, serving
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import cve, osv

FLAW = f"/v1/lnm/linksets/{cve(1)}"
# Any other route, a new one included, must ask for a tenant.
NEEDS = {"/health": "nothing", "/ready": "nothing", "/metrics": "token"}


def every_route(client, *needs, **options):
    """Calls each route with valid parameters, so that only the caller and the tenant can be at fault."""
    for path, operations in client.get("/openapi.json").json()["paths"].items():
        url = "/".join("1" if step.startswith("{") else step for step in path.split("/"))
        for method, operation in operations.items() if NEEDS.get(path, "tenant") in needs else ():
            parameters = operation.get("parameters", ())
            required = {named["name"]: "1" for named in parameters if named["in"] == "query" and named["required"]}
            arguments = options | {"params": required | options.get("params", {})}
            yield client.request(method, url, json={} if method == "post" else None, **arguments)


def test_the_tenant_must_be_named_and_is_never_created(common_server, tenant):
    for name, expected in [
        (None, (409, "tenant_required")),
        ("../default", (409, "tenant_invalid")),
        ("Acme", (409, "tenant_invalid")),
        ("absent", (404, "tenant_not_found")),
    ]:
        assert {problem(response) for response in every_route(common_server.owner(name), "tenant")} == {expected}
    assert "absent" not in list_tenants(tenant.settings)


def test_two_tenant_headers_are_refused(tenant, client):
    tenant.run(osv("GHSA-1", cve(1)))
    headers = [("X-Stella-Tenant", tenant.tenant), ("X-Stella-Tenant", "another")]
    assert problem(client.get(FLAW, headers=headers)) == (409, "tenant_invalid")


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:8000", 200), ("[::1]:8000", 200), ("rebound.example", 403), ("127.0.0.1.example", 403), ("[", 403)],
)
def test_without_tokens_the_host_header_must_name_loopback(client, host, status):
    assert client.get("/metrics", headers={"Host": host}).status_code == status


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"headers": {"Host": "rebound.example"}}, (403, "host_not_allowed")),
        ({"params": {"misspelt": "1"}}, (400, "invalid_request")),
        ({"params": {"asOf": "x" * 20_000}}, (414, "too_large")),
    ],
    ids=["host", "unknown parameter", "long query"],
)
def test_every_route_checks_the_host_and_the_query_string(client, options, expected):
    responses = [*every_route(client, "nothing", "token", "tenant", **options), client.get("/openapi.json", **options)]
    assert {problem(response) for response in responses} == {expected}


def test_the_token_is_checked_before_the_query_and_the_body(home):
    TokenFile(home).create(["default"], "")
    with serving() as server:
        response = server.client().post("/v1/lnm/linksets/search?misspelt=1", content=b"{" * (2 << 20))
    assert problem(response) == (401, "unauthorized")
    assert response.headers["WWW-Authenticate"] == "Bearer"


@pytest.mark.parametrize("host", ["", "0", "0.0.0.0", "::", "localhost.example"])
def test_what_is_not_loopback(host):
    assert not is_loopback(host)


def test_another_address_needs_a_token(home):
    assert "concelier token create" in concelier("serve", "--host", "0.0.0.0", status=2, timeout=60).stderr


def test_a_wrong_store_url_stops_the_start(monkeypatch):
    monkeypatch.setenv("CONCELIER_STORE_URL", "store.sqlite")
    assert "mongodb://" in concelier("serve", status=2, timeout=60).stderr


def test_a_port_in_use_is_explained(common_server):
    assert "in use" in concelier("serve", "--port", common_server.port, status=1, timeout=60).stderr


def test_tokens_take_effect_without_a_restart(embedded, home):
    embedded.run(osv("GHSA-1", cve(1)))
    with serving() as server:
        assert linkset(server.client(), cve(1))
        made = concelier_json("token", "create", "--name", "ci")
        secret = made.pop("token")
        for wrong in (None, secret[:-1], TokenFile(home).tokens()[0].sha256):
            refused = list(every_route(server.client(token=wrong), "tenant", "token"))
            assert {problem(response) for response in refused} == {(401, "unauthorized")}
        assert [response.status_code for response in every_route(server.client(), "nothing")] == [200, 200]
        holder = server.client(token=secret)
        assert holder.get(FLAW, headers={"Host": "behind-a-proxy.example"}).status_code == 200

        assert secret not in (home / "tokens.json").read_text()
        assert stat.S_IMODE((home / "tokens.json").stat().st_mode) == 0o600
        assert concelier_json("token", "list") == {"tokens": [made]}
        assert secret not in concelier("token", "revoke", secret, status=1).stderr

        concelier("token", "revoke", made["id"])
        assert holder.get(FLAW).status_code == server.client().get(FLAW).status_code == 401
        (home / "tokens.json").write_text("[{")
        assert problem(server.client().get(FLAW)) == problem(server.client().get("/ready")) == (503, "unavailable")
        (home / "tokens.json").unlink()
        assert linkset(server.client(), cve(1))


def test_losing_the_last_token_does_not_open_an_exposed_server(home):
    tokens = TokenFile(home)
    token, secret = tokens.create(["default"], "")
    with serving("--host", "0.0.0.0") as server:
        assert server.client(token=secret).get("/metrics").status_code == 200
        tokens.revoke(token.id)
        assert server.client().get("/metrics").status_code == 401
        tokens.path.unlink()
        assert server.client().get("/metrics").status_code == 401


def test_a_token_learns_nothing_of_another_tenant(pipeline, home):
    ours, theirs = Pipeline(pipeline.settings, "ours"), Pipeline(pipeline.settings, "theirs")
    ours.run(osv("GHSA-1", cve(1)))
    theirs.run(osv("HIDDEN-1", cve(1)), osv("HIDDEN-2", cve(2)))
    our_token = TokenFile(home).create(["ours", "planned"], "")[1]
    their_token = TokenFile(home).create(["theirs"], "")[1]
    with serving() as server:
        us, them = server.client("ours", our_token), server.client("theirs", their_token)
        assert linkset(us, cve(1))["source"] == "ghsa"
        before = scrape(us)
        observation = linkset(them, cve(1))["observations"][0]
        assert not linkset(them, "HIDDEN-1", source="hidden")["cached"]
        assert scrape(them)["lnm_cache_hit_total", "hidden"] == 1
        assert scrape(us) == scrape(server.client("theirs", our_token)) == before
        assert not {"hidden", "theirs"} & {label for key in before for label in key}
        for path in (f"linksets/{cve(2)}", f"observations/{observation}", "history/HIDDEN-1"):
            assert problem(us.get(f"/v1/lnm/{path}")) == (404, "not_found")

        refusals = [
            response
            for name in ("theirs", "absent", "planned")
            for response in every_route(server.client(name, our_token), "tenant")
        ]
        assert len({response.text for response in refusals}) == 1
        assert {problem(response) for response in refusals} == {(403, "tenant_forbidden")}
