import json

from concelier_pipeline.store.packing import compress
from concelier_pipeline.web.access.token_file import TokenFile
from concelier_pipeline.web.pages import uploads
from concelier_pipeline_tests.support.api import serving
from concelier_pipeline_tests.support.records import cve, osv
from concelier_pipeline_tests.support.sboms import cyclonedx


def upload(client, tenant, purl):
    """Returns the address of the findings."""
    client.cookies["concelier_form"] = "key"
    files = {"sbom": ("bom.json", json.dumps(cyclonedx(purl)))}
    return client.post(f"/t/{tenant}/check", data={"formKey": "key"}, files=files).headers["location"]


def test_an_upload_is_shown_only_with_a_token(tenant, client, owner):
    tenant.run(osv("GHSA-a", cve(1), package="widget"))
    address = upload(owner, tenant.tenant, "pkg:npm/widget@1.0.0")
    assert cve(1) in owner.get(address).text
    assert client.get(address).status_code == 401


def test_a_token_evicts_only_its_own_uploads(embedded, home):
    embedded.run(osv("GHSA-a", cve(1), package="widget"))
    secrets = [TokenFile(home).create(["default"], name)[1] for name in ("careful", "busy")]
    with serving() as server:
        careful, busy = (server.client(token=secret) for secret in secrets)
        shared = upload(careful, "default", "pkg:npm/widget@1.0.0")
        assert upload(busy, "default", "pkg:npm/widget@1.0.0") == shared
        own = [upload(busy, "default", f"pkg:npm/widget@1.1.{patch}") for patch in range(uploads.MOST_KEPT + 10)]
        assert [busy.get(address).status_code for address in (shared, own[0], own[-1])] == [200, 400, 200]


def test_an_upload_of_the_last_release_is_still_found(home):
    (home / "uploads/default").mkdir(parents=True)
    (home / "uploads/default" / ("a" * 32)).write_bytes(compress(b"{}"))
    assert uploads.kept(home, "default", "a" * 32) == b"{}"
