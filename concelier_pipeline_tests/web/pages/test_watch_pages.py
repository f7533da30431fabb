"""The pages of watches in a real Chromium: they ask first, say what was saved, and can undo it."""

import pytest
from playwright.sync_api import expect

from concelier_pipeline.model.times import now
from concelier_pipeline_tests.support.browser import browser_page
from concelier_pipeline_tests.support.records import cve, kev, osv
from concelier_pipeline_tests.support.sboms import cyclonedx, openvex, saved, statement

A, WIDGET, FIXED = cve(1), "pkg:npm/widget@1.0.0", "pkg:npm/widget@2.0.0"
HOSTILE = "<img src=x>\"'"


@pytest.fixture(scope="module")
def page():
    with browser_page(1280, java_script_enabled=False) as opened:
        yield opened


@pytest.fixture
def front(page, tenant, common_server):
    tenant.run_whole(osv("GHSA-a", A, package="widget"), kev([1]))
    page.request.get(common_server.sign_in_link, max_redirects=0)
    return f"{common_server.url}/t/{tenant.tenant}/"


def press(page, button):
    page.get_by_role("button", name=button).click()
    return expect(page.locator("main"))


def fill_in(page, front, name, sbom):
    page.goto(front + "watches")
    page.get_by_label("Name, in lower case").fill(name)
    page.get_by_label("SBOM, as").set_input_files(sbom)


def test_an_error_keeps_the_form_and_a_name_in_use_is_asked_about(page, tenant, front, tmp_path):
    fill_in(page, front, "shop", saved(tmp_path / "first.json", cyclonedx(WIDGET)))
    page.get_by_label("VEX, if any").set_input_files(saved(tmp_path / "wrong.json", cyclonedx(FIXED)))
    press(page, "Watch").to_contain_text("Nothing was saved: wrong.json: this is an SBOM, and not a VEX document")
    press(page, "Watch").to_contain_text("Saved. Started watching shop with first.json (1 component).")
    page.goto(front + "watches")
    assert page.locator("td").all_inner_texts()[:2] == ["1", "1"]
    tenant.run()

    fill_in(page, front, "shop", saved(tmp_path / "second.json", cyclonedx(FIXED)))
    press(page, "Watch").to_contain_text("shop is already watched, with first.json")
    press(page, "Back to the form").to_contain_text("Use second.json")
    press(page, "Watch")
    press(page, "Replace").to_contain_text("Saved. Replaced the SBOM with second.json")
    tenant.run()
    page.reload()
    expect(page.locator("#history")).to_contain_text("A run opened 0, changed 0 and closed 1")
    press(page, "Undo change 2").to_contain_text("Findings: 1")
    with page.expect_download() as download:
        page.get_by_role("link", name="first.json").click()
    assert download.value.path().read_bytes() == (tmp_path / "first.json").read_bytes()


def test_two_vex_files_of_one_name_are_refused(page, front, tmp_path):
    fill_in(page, front, "shop", saved(tmp_path / "bom.json", cyclonedx(WIDGET)))
    vex = {"name": "vex.json", "mimeType": "text/plain", "buffer": saved(tmp_path / "v", openvex()).read_bytes()}
    page.get_by_label("VEX, if any").set_input_files([vex, vex])
    press(page, "Watch").to_contain_text("two files are named vex.json")


def test_vex_is_replaced_and_a_watch_removed_only_after_a_question(page, tenant, front, owner, tmp_path):
    vex = openvex(statement(A, WIDGET)) | {"author": HOSTILE}
    body = {"sbom": cyclonedx(WIDGET), "vex": {"vex.json": vex}}
    uploader = owner.put("/v1/watches/shop", json=body, params={"file": HOSTILE}).json()["change"]["author"]
    suppressed_at = now()
    page.goto(front + "watches/shop")
    expect(page.locator(".upload")).to_contain_text(f"uploaded by {uploader}")
    expect(page.locator(".upload")).to_contain_text(f"It claims to be by {HOSTILE}")
    assert page.locator("img").count() == 0
    page.get_by_text("Change or remove").click()
    page.get_by_label("VEX to add").set_input_files(saved(tmp_path / "vex.json", openvex()))
    press(page, "Save").to_contain_text("already has a VEX file named vex.json")
    assert owner.get("/v1/watches/shop").json()["suppressed"]
    press(page, "Replace").to_contain_text("Findings: 1")
    press(page, "Undo change 2").to_contain_text("Suppressed: 1")
    assert owner.post("/v1/watches/shop/undo", params={"change": 2}).status_code == 409

    page.get_by_text("Change or remove").click()
    press(page, "Stop watching").to_contain_text("This also withdraws 1 VEX file.")
    press(page, "Stop watching").to_contain_text("no longer watched")
    page.goto(f"{front}watches/shop?asOf={suppressed_at}")
    expect(page.locator("main")).to_contain_text("Suppressed: 1")
    assert owner.get("/v1/watches/shop", params={"asOf": suppressed_at}).json()["suppressed"]
    page.goto(front + "watches/shop/history")
    press(page, "Undo change 4").to_contain_text("Suppressed: 1")


def test_a_flaws_page_leads_to_the_products_that_have_it(page, tenant, front, owner):
    for name, purl in (("shop", WIDGET), ("till", FIXED)):
        owner.put(f"/v1/watches/{name}", json=cyclonedx(purl)).raise_for_status()
    page.goto(f"{front}flaws/{A}")
    assert page.locator("#watches p").all_inner_texts() == ["Open: shop", "No finding: till"]
    page.get_by_role("link", name="See the packages").click()
    assert page.locator("td[data-label=State]").all_inner_texts() == ["Open", "No finding"]
    page.get_by_label("Which products").fill(cve(2))
    press(page, "Find").to_contain_text("it is not known which products it affects")
