"""Corrections over HTTP, and in a browser."""

from concelier_pipeline_tests.support.api import problem
from concelier_pipeline_tests.support.browser import browser_page
from concelier_pipeline_tests.support.matching import verdicts
from concelier_pipeline_tests.support.records import cve, osv

FLAW, WIDGET, PATH = cve(1), "pkg:npm/widget", "/v1/lnm/corrections"
SOURCES = [osv("GHSA-a", FLAW, package="widget"), osv("PYSEC-1", FLAW, package="widget", span=("0", "1.5.0"))]


def test_the_api_previews_saves_and_refuses(tenant, client, owner):
    tenant.run(*SOURCES)
    body = {"advisoryId": FLAW, "purl": WIDGET, "range": "<3.0.0", "why": "Read the fix."}
    assert client.post(PATH, json=body | {"dryRun": True}).status_code == 401
    preview = owner.post(PATH, json=body | {"dryRun": True}).json()
    assert (preview["saved"], preview["settles"]) == (False, ["range-disagree"])
    assert problem(owner.post(PATH, json=body | {"range": "<4.0.0", "seen": preview["seen"]})) == (409, "outdated")
    assert owner.post(PATH, json=body | {"seen": preview["seen"]}).json()["saved"]
    assert [made["state"] for made in client.get(PATH, params={"advisoryId": FLAW}).json()["items"]] == ["standing"]
    assert len(client.get(f"{PATH}/upstream", params={"advisoryId": FLAW}).json()["changes"]) == 2
    tenant.ingest(osv("GO-1", FLAW, package="widget"))
    assert problem(owner.post(PATH, json=body | {"range": "<4.0.0"})) == (503, "not_ready")


def test_a_curator_previews_and_saves_and_no_error_loses_the_form(tenant, common_server):
    tenant.run(*SOURCES)
    why, home = "The fix is in <b>3.0.0</b>.", f"{common_server.url}/t/{tenant.tenant}/"
    with browser_page() as page:
        page.goto(common_server.sign_in_link)
        page.goto(f"{home}flaws/{FLAW}")
        page.get_by_text("Correct a package").click()
        form = page.locator("#correct")
        form.get_by_label("Package, as a purl").fill(WIDGET)
        form.get_by_label("Exactly the versions").check()
        form.get_by_label("Range", exact=True).fill("<3.x")
        form.get_by_label("Why").fill(why)
        form.get_by_label("Your name").fill("tester")
        form.get_by_role("button", name="Preview").click()
        assert "3.x" in page.get_by_role("alert").inner_text()
        page.get_by_label("Range", exact=True).fill("<3.0.0")
        page.get_by_role("button", name="Preview").click()
        assert "not affected → affected" in page.locator("#preview").inner_text()

        tenant.run(osv("GO-1", FLAW, package="widget"))
        page.get_by_role("button", name="Save the correction").click()
        assert "Nothing was saved" in page.get_by_role("alert").inner_text()
        assert "GO-1" in page.locator("#preview").inner_text()
        page.get_by_role("button", name="Save the correction").click()
        assert why in page.locator("#corrections").inner_text()
        assert verdicts(tenant, f"{WIDGET}@2.5.0") == {FLAW: "affected"}
        page.goto(home)
        assert FLAW not in page.locator("main").inner_text()

        tenant.run(osv("GO-1", FLAW, package="widget", day=2, span=("0", "2.1.0")))
        for path in ("", "corrections?state=reopened", f"flaws/{FLAW}"):
            page.goto(home + path)
            assert "go GO-1 changed its claim" in page.locator("main").inner_text()
        page.get_by_text("Withdraw it").click()
        page.locator("details[open]").get_by_label("Why").fill("Upstream is right now.")
        page.locator("details[open]").get_by_role("button", name="Preview").click()
        page.get_by_role("button", name="Withdraw the correction").click()
        assert "withdrawn" in page.get_by_role("status").inner_text()
    assert not verdicts(tenant, f"{WIDGET}@2.5.0")
