"""Links, unlinks and the queue of duplicates, in a real Chromium and over the API."""

import pytest
from playwright.sync_api import expect

from concelier_pipeline_tests.operations.links.test_duplicates import RECORDS, A
from concelier_pipeline_tests.support.api import problem
from concelier_pipeline_tests.support.browser import browser_page
from concelier_pipeline_tests.support.records import osv


@pytest.fixture(scope="module")
def page(common_server):
    with browser_page(1280, java_script_enabled=False) as opened:
        opened.request.get(common_server.sign_in_link, max_redirects=0)
        yield opened


def sign(page, why):
    page.get_by_label("Why").fill(why)
    page.get_by_label("Your name").fill("curator")


def test_the_queue_leads_from_each_answer_to_the_next_pair(page, tenant, common_server):
    tenant.run(*RECORDS)
    page.goto(f"{common_server.url}/t/{tenant.tenant}/flaws/GHSA-c")
    page.get_by_role("link", name="Compare them").click()
    sign(page, "<b>The same.</b>")
    tenant.run(osv("PYSEC-1", "GHSA-c"))
    page.get_by_role("button", name="Accept").click()
    expect(page.get_by_role("alert")).to_contain_text("changed since the preview")
    expect(page.get_by_label("Why")).to_have_value("<b>The same.</b>")
    page.get_by_role("button", name="Accept").click()
    expect(page.get_by_role("status")).to_contain_text(f"GHSA-c is linked to {A}. <b>The same.</b>")
    expect(page.get_by_role("heading", name=f"Is GHSA-a the same flaw as {A}?")).to_be_visible()

    page.get_by_label("Why").fill("Another function.")
    page.get_by_role("button", name="Refuse").click()
    expect(page.locator("h1")).to_contain_text("1 of 1")
    page.get_by_role("link", name="Withdraw it").click()
    page.get_by_label("Why").fill("I misread it.")
    page.get_by_role("button", name="Withdraw the refusal").click()
    expect(page.get_by_role("status")).to_contain_text("Withdrawn: GHSA-a is no duplicate")


def test_the_form_on_a_flaws_page_previews_and_keeps_what_was_typed(page, tenant, common_server):
    tenant.run(osv("BIT-1", A), osv("GO-1", "BIT-1"), osv("GHSA-x", A, "GO-1"))
    page.goto(f"{common_server.url}/t/{tenant.tenant}/flaws/{A}")
    page.get_by_text("Link a record to this flaw, or unlink one").click()
    form = page.locator("form", has=page.get_by_label("Action"))
    form.get_by_label("Action").select_option("unlink")
    form.locator("[name=record]").fill("GHSA-typo")
    form.get_by_role("button", name="Preview").click()
    expect(page.get_by_role("alert")).to_contain_text("No record has the id 'GHSA-typo'")
    form.locator("[name=record]").fill("GHSA-x")
    form.get_by_role("button", name="Preview").click()
    expect(page.locator(".card")).to_contain_text("unlink it from GO-1 as well")
    sign(page, "Another flaw.")
    page.get_by_role("button", name="Save the unlink").click()
    expect(page.get_by_role("status")).to_contain_text(f"But GHSA-x stays in {A}")


def test_the_api_previews_only_for_a_token_and_refuses_an_outdated_write(tenant, client, owner):
    tenant.run(*RECORDS)
    first = client.get("/v1/lnm/duplicates", params={"limit": 2}).json()
    rest = client.get("/v1/lnm/duplicates", params={"start": first["next"]}).json()
    assert [pair["record"] for pair in first["items"] + rest["items"]] == ["GHSA-b", "GHSA-c", "GHSA-a"]
    assert "If you accept it" not in client.get(f"/t/{tenant.tenant}/duplicates").text
    body = {"record": "GHSA-b", "flaw": A, "why": "The same."}
    assert client.post("/v1/lnm/links", json=body | {"dryRun": True}).status_code == 401
    assert client.get(f"/t/{tenant.tenant}/links/edit", params=body | {"action": "link"}).status_code == 401
    body["seen"] = owner.post("/v1/lnm/links", json=body | {"dryRun": True}).json()["seen"]
    assert owner.post("/v1/lnm/links", json=body).json()["saved"]
    assert problem(owner.post("/v1/lnm/links", json=body)) == (409, "outdated")
    assert [listed["state"] for listed in client.get("/v1/lnm/links").json()["items"]] == ["standing"]
