"""The pages about the past, in a real Chromium."""

import pytest
from playwright.sync_api import expect

from concelier_pipeline_tests.support.browser import browser_page
from concelier_pipeline_tests.support.records import cve
from concelier_pipeline_tests.support.small_histories import WIDGET, advisory, backfilled, two_sources

A = cve(1)


@pytest.fixture(scope="module")
def page():
    with browser_page(390, java_script_enabled=False) as opened:
        yield opened


@pytest.fixture
def front(tenant, common_server):
    return f"{common_server.url}/t/{tenant.tenant}/"


def show_day(page, day):
    page.get_by_label("As known at the start of").fill(day)
    page.get_by_role("button", name="Show").click()


def test_the_date_field_shows_a_flaw_on_any_day(page, tenant, front, tmp_path):
    two_sources(tenant, tmp_path)
    page.goto(f"{front}flaws/{A}")
    show_day(page, "2021-03-07")
    expect(page.locator("#sources tbody th")).to_have_text(["1 ghsa"])
    show_day(page, "2020-01-01")
    expect(page.get_by_role("status")).to_contain_text("history begins on 2021-03-01")
    show_day(page, "2021-03-03")
    expect(page.get_by_role("status")).to_contain_text("no record of this flaw yet")
    page.get_by_role("link", name="2021-03-05").click()
    expect(page.locator("#sources tbody th")).to_have_text(["1 ghsa"])
    show_day(page, "")
    expect(page.locator("#sources tbody th")).to_have_count(2)


def test_a_flaw_that_had_another_id_or_was_removed_is_not_called_unknown(tenant, client, front, tmp_path):
    days = {"03-01": [advisory("GHSA-a"), advisory("GHSA-b")], "03-10": [advisory("GHSA-a", A), "GHSA-b"]}
    backfilled(tenant, tmp_path, github=days)
    renamed = client.get(f"{front}flaws/{A}?asOf=2021-03-05")
    assert renamed.status_code == 404
    assert "flaws/GHSA-a?asOf=2021-03-05" in renamed.text
    assert "no longer had a record" in client.get(f"{front}flaws/GHSA-b?asOf=2021-03-15").text
    assert "no linkset has the id" in client.get(f"{front}flaws/GHSA-c?asOf=2021-03-15").text


def test_the_check_page_leads_to_the_past_and_to_a_backtest(page, tenant, front, tmp_path):
    two_sources(tenant, tmp_path)
    page.goto(f"{front}check")
    page.get_by_label("Purls or CPEs").fill(f"{WIDGET}\npkg:npm/left@1.0.0")
    page.get_by_label("As known at the start of").fill("2021-03-25")
    page.get_by_role("button", name="Check", exact=True).click()
    assert page.get_by_role("link", name=A).get_attribute("href").endswith("?asOf=2021-03-25")
    page.get_by_role("link", name="Back-test these packages").click()
    expect(page.locator(".calls dd").last).to_contain_text("15 days later")
    expect(page.locator(".calls dd").last).to_contain_text("called it safe from 2021-03-10 to 2021-03-20")
    expect(page.get_by_role("status")).to_contain_text("Not checked: 1")
    page.get_by_role("link", name="2021-03-05").click()
    expect(page.locator("#sources tbody th")).to_have_text(["1 ghsa"])


def test_the_api_gives_a_backtest_and_refuses_vex(tenant, client, tmp_path):
    two_sources(tenant, tmp_path)
    (flaw,) = client.post("/v1/lnm/backtest", json={"purls": [WIDGET]}).json()["flaws"]
    assert [(calls["source"], calls["daysLater"]) for calls in flaw["sources"]] == [("ghsa", 0), ("pysec", 15)]
    assert client.post("/v1/lnm/backtest?asOf=2021-03-03", json={"purls": [WIDGET]}).json()["flaws"] == []
    assert client.post("/v1/lnm/backtest", json={"purls": [WIDGET], "product": "app"}).status_code == 400


def test_the_scoreboard_says_in_words_what_its_charts_show_and_fits_a_phone(page, tenant, front, tmp_path):
    two_sources(tenant, tmp_path)
    page.goto(front)
    page.get_by_role("link", name="Scoreboard").click()
    expect(page.locator(".chart", has_text="Who was first")).to_contain_text("ghsa 1 (100.0%)")
    expect(page.locator(".chart", has_text="Days behind")).to_contain_text("pysec median 5")
    yielded = page.locator(".chart", has_text="Yielded")
    expect(yielded).to_contain_text("pysec 1 of 1")
    assert yielded.locator("rect.other").bounding_box() == yielded.locator("rect.track").last.bounding_box()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    show_day(page, "2021-03-07")
    expect(page.locator(".notice")).to_contain_text("nobody is known to have been first")
