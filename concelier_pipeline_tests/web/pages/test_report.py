"""The report on the check page and on a watch's page, in a real Chromium."""

import pytest
from playwright.sync_api import expect

from concelier_pipeline_tests.support.browser import browser_page
from concelier_pipeline_tests.support.images import IMAGE, IMAGE_RECORDS
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cve, osv
from concelier_pipeline_tests.support.sboms import openvex, saved, statement


@pytest.fixture(scope="module")
def page():
    with browser_page(1280, java_script_enabled=False) as opened:
        yield opened


@pytest.fixture
def front(page, tenant, common_server):
    page.request.get(common_server.sign_in_link, max_redirects=0)
    return f"{common_server.url}/t/{tenant.tenant}/"


def test_a_dropped_sbom_is_ranked_filtered_and_turned_into_a_watch(page, tenant, front, tmp_path):
    tenant.run_whole(*IMAGE_RECORDS)
    page.goto(front + "check")
    page.locator("input[name=sbom]").set_input_files(saved(tmp_path / "shop.cdx.json", IMAGE))
    vex = openvex(statement(cve(5), "pkg:deb/debian/heron"))
    page.locator("input[name=vex]").set_input_files(saved(tmp_path / "vex.json", vex))
    page.get_by_role("button", name="Check the SBOM").click()
    expect(page.locator("main")).to_contain_text("SBOM shop.cdx.json, of registry.example/shop 3.0, made on 2025-02-03")
    expect(page.locator("#fix-first tbody th")).to_have_text(["quill 1:1.0+dfsg-1"])
    expect(page.locator(".package strong")).to_have_text(["wren 1.0-1", "quill 1:1.0+dfsg-1"])
    assert "%" not in page.locator("main").text_content()
    expect(page.get_by_role("link", name="Accept or rule out")).to_have_count(0)

    page.get_by_label("Band").select_option("high")
    page.get_by_label("With a fix").check()
    page.get_by_role("button", name="Filter").click()
    expect(page.locator(".findings .id")).to_have_text([cve(3)])
    expect(page.get_by_role("status").filter(has_text="Findings")).to_contain_text("Findings: 7")

    page.get_by_text("Watch this SBOM").click()
    page.get_by_label("The product's name").fill("shop")
    page.get_by_role("button", name="Watch", exact=True).click()
    expect(page.locator("main")).to_contain_text("Findings: 7")
    expect(page.get_by_role("link", name="shop.cdx.json")).to_be_visible()
    page.locator("tr", has_text=cve(3)).get_by_role("link", name="Accept or rule out").click()
    expect(page.locator("main")).to_contain_text("quill-bin")


def test_a_long_report_folds_its_lesser_flaws_and_loses_none(page, tenant, front):
    vectors = [MEDIUM] * 30 + [CRITICAL]
    tenant.run_whole(*(osv(f"GHSA-{n}", cve(n), package="widget", vector=vector) for n, vector in enumerate(vectors)))
    page.goto(front + "check?packages=pkg:npm/widget@1.0.0")
    expect(page.locator(".findings .id:visible")).to_have_text([cve(30)])
    page.get_by_text("Lesser or unrated flaws").click()
    expect(page.locator(".findings .id:visible")).to_have_count(31)


def test_a_bad_typed_line_is_named_and_does_not_count_as_clean(page, tenant, front):
    tenant.run_whole(osv("GHSA-a", cve(1), package="widget"))
    page.goto(front + "check")
    page.get_by_label("Purls or CPEs").fill("pkg:npm/widget@2.0.0,\nwidget@1.0.0")
    page.get_by_role("button", name="Check", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("widget@1.0.0")
    expect(page.get_by_role("status")).to_contain_text("No findings in what could be checked")
    page.get_by_role("link", name="Back-test").click()
    expect(page.locator("main")).to_contain_text("Not checked")


def test_every_page_says_who_is_signed_in(tenant, client, owner):
    tenant.run(osv("GHSA-a", cve(1)))
    front = f"/t/{tenant.tenant}/"
    for path, status in [("/sign-in", 200), (front, 200), (f"{front}nowhere", 404), (f"{front}flaws/{cve(2)}", 404)]:
        mine, theirs = owner.get(path), client.get(path)
        assert (mine.status_code, theirs.status_code) == (status, status)
        assert ("Signed in as" in mine.text, "Signed in as" in theirs.text) == (True, False)
