"""A gate that a server applies, for the command and for curl."""

import base64
import gzip
import json
import os
import re
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from concelier_pipeline import Advisories
from concelier_pipeline.cli.remote_match import check_on_server
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.queries.gate.result import gate_rule
from concelier_pipeline.queries.gate.sent_files import SentFiles
from concelier_pipeline_tests.support.api import problem
from concelier_pipeline_tests.support.command import concelier
from concelier_pipeline_tests.support.paths import CHECKOUT
from concelier_pipeline_tests.support.records import HIGH, cve, osv
from concelier_pipeline_tests.support.sboms import cyclonedx, openvex, saved, statement
from concelier_pipeline_tests.support.servers import program

WIDGET, GADGET, CLEAN = "pkg:npm/widget@1.0.0", "pkg:npm/gadget@1.0.0", "pkg:npm/clean@1.0.0"
XML = f'<bom xmlns="http://cyclonedx.org/schema/bom/1.5"><components><component><purl>{GADGET}</purl></component>'


@pytest.fixture
def token(common_server, tenant, common_home, tmp_path, monkeypatch):
    """Fills the tenant, in which the watch `shop` has accepted the flaw of `widget`. Gives a token for the server."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    tenant.run_whole(osv("GHSA-1", cve(1), package="widget", vector=HIGH), osv("GHSA-2", cve(2), package="gadget"))
    advisories = Advisories(tenant.tenant, common_home)
    advisories.watch("shop", saved(tmp_path / "bom.json", cyclonedx(WIDGET)))
    advisories.accept(cve(1), WIDGET, why="Behind a proxy.", expires_at="2099-01-01", watch="shop")
    tenant.run()
    (tmp_path / "bom.xml.gz").write_bytes(gzip.compress(f"{XML}</components></bom>".encode()))
    saved(tmp_path / "vex.json", openvex(statement(cve(2), "pkg:npm/other")))
    return common_server.sign_in_link.partition("token=")[2]


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("--sbom bom.json --sbom bom.xml.gz --vex vex.json --watch shop --fail-on high --only-new", 4),
        ("--watch shop --fail-on low --format sarif", 0),
        (f"{CLEAN} --sbom bom.json --fail-on exploited --json", 3),
        ("--sbom vex.json --fail-on low", 2),
    ],
)
def test_a_client_with_no_home_gets_what_a_local_match_gets(
    common_server, common_home, tenant, token, home, arguments, status
):
    asked = ["match", *arguments.split(), "--tenant", tenant.tenant]
    local = concelier(*asked, status=status, env=os.environ | {"CONCELIER_HOME": str(common_home)})
    remote = concelier(
        *asked, "--server", common_server.url, status=status, env=os.environ | {"CONCELIER_TOKEN": token}
    )
    assert (remote.stdout, remote.stderr) == (local.stdout, local.stderr)
    assert not home.exists()


def test_a_watch_needs_a_token_and_an_empty_body_is_not_its_sbom(client, owner, token):
    asked = {"watch": "shop", "failOn": "high"}
    for path in ("/v1/lnm/match", "/v1/lnm/match/sarif"):
        assert problem(client.post(path, params=asked, json={"purls": [WIDGET]})) == (401, "unauthorized")
        assert problem(owner.post(path, params=asked)) == (400, "invalid_request")
    assert owner.post("/v1/lnm/match", params=asked, json={"purls": [WIDGET]}).json()["gate"]["passed"]
    assert owner.get("/v1/watches/shop?failOn=exploited").json()["gate"]["exitStatus"] == 3
    assert problem(owner.post("/v1/lnm/match?onlyFixable=true", json={"purls": [WIDGET]})) == (400, "invalid_request")


def test_neither_commas_nor_gzipped_files_get_past_the_limits(client, token):
    packed = {"name": "bom.gz", "data": base64.b64encode(gzip.compress(b" " * (20 << 20))).decode()}
    for body in ({"purls": [f"{WIDGET}," * 20_001]}, {"sbomFiles": [packed, packed]}):
        assert problem(client.post("/v1/lnm/match", json=body)) == (413, "too_large")


def test_the_curl_line_of_the_manual_fails_unless_the_gate_passed(common_server, tenant, token, tmp_path):
    program("curl")
    [line] = re.findall(r"```bash\n(curl .*?)```", (CHECKOUT / "docs/how-to/gate.md").read_text(), re.DOTALL)
    line = line.replace("https://concelier.example", common_server.url).replace(": default", f": {tenant.tenant}")

    def passes(secret):
        done = subprocess.run(["sh", "-c", line], env=os.environ | {"CONCELIER_TOKEN": secret}, capture_output=True)
        return done.returncode == 0

    assert (passes(token), passes("wrong")) == (True, False)
    saved(tmp_path / "bom.json", cyclonedx(GADGET, subject={"name": '"passed":true'}))
    assert not passes(token)


@contextmanager
def answering(status, body, **headers):
    """Serves one fixed answer. Gives the server's address, and the list of the paths that it was asked for."""
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            paths.append(self.path)
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", paths
        finally:
            server.shutdown()


def ask(address):
    return check_on_server(address, SentFiles([], [CLEAN]), None, gate_rule(["high"]), None, "default")


def test_nothing_but_the_gate_that_was_asked_for_passes(client, token, monkeypatch):
    ungated = client.post("/v1/lnm/match", json={"purls": [CLEAN]}).json()
    other_gate = client.post("/v1/lnm/match?failOn=critical", json={"purls": [CLEAN]}).content
    older = {key: value for key, value in ungated.items() if key != "gate"}
    monkeypatch.setenv("CONCELIER_TOKEN", "concelier_secret")
    for status, body, cause in [
        (200, json.dumps(older).encode(), "did not apply the gate"),
        (200, other_gate, "did not apply the gate"),
        (200, b"<html>Sign in to the network</html>", "no report"),
        (200, b"", "no report"),
        (307, b"", "not followed"),
        (502, b"<html>Bad gateway</html>", "HTTP 502"),
        (400, b'{"error": "invalid_request", "message": "no parameter \'failOn\'"}', "upgrade it"),
    ]:
        with (
            answering(status, body, Location="/elsewhere") as (address, paths),
            pytest.raises(ConcelierError, match=cause),
        ):
            ask(address)
        assert len(paths) == 1
    with pytest.raises(ConcelierError, match="gave no answer"):
        ask(address)


def test_no_message_repeats_a_secret(monkeypatch):
    with answering(500, b"") as (address, paths):
        for server, token in [
            (address, "a secret\nvalue"),
            (address.replace("//", "//ci:secret@"), ""),
            ("secret", ""),
        ]:
            monkeypatch.setenv("CONCELIER_TOKEN", token)
            with pytest.raises(ConcelierError) as raised:
                ask(server)
            assert "secret" not in str(raised.value)
    assert paths == []
