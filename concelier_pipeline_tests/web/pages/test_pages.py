"""The pages in a real Chromium."""

import gzip
import json

import pytest
from playwright.sync_api import expect

from concelier_pipeline import Advisories
from concelier_pipeline_tests.formats.samples import EVERY_FORMAT
from concelier_pipeline_tests.support.api import serving
from concelier_pipeline_tests.support.browser import browser_page
from concelier_pipeline_tests.support.command import concelier
from concelier_pipeline_tests.support.matching import entry
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cve, cve_record, kev, osv
from concelier_pipeline_tests.support.sboms import cyclonedx, dsse, openvex, saved, statement

A = cve(1)
RECORDS = (
    osv("GHSA-a", A, vector=CRITICAL, package="widget", summary="Widget runs code"),
    osv("GO-1", A, vector=MEDIUM, package="widget", span=("0", "3.0.0")),
    kev([1]),
)
HOSTILE = "\"'><img src=x onerror=alert(1)><script>alert(1)</script>{{7*7}}"


@pytest.fixture(scope="module")
def page():
    with browser_page(1280, java_script_enabled=False) as opened:
        yield opened


@pytest.fixture
def front(page, tenant, common_server):
    page.request.get(common_server.sign_in_link, max_redirects=0)
    return f"{common_server.url}/t/{tenant.tenant}/"


def test_a_flaws_page_marks_each_difference_in_words(page, tenant, front):
    tenant.run(*RECORDS, cve_record(1, ("Quill", "Pad", ">= 1.0, < 1.4")))
    page.goto(front)
    page.get_by_role("link", name=A).click()
    assert page.locator("#sources tbody th").all_inner_texts() == ["1 ghsa", "2 go", "3 cve", "4 kev"]
    assert page.locator(".grid .differs th").all_inner_texts() == ["Confidentiality ≠", "Integrity ≠", "Availability ≠"]
    widget, pad = page.locator(".line").all()
    assert widget.locator("thead .disputed").all_inner_texts() == ["2.0.0"]
    assert widget.locator("tbody .disputed").all_text_contents() == ["not affected", "affected"]
    assert pad.locator("thead th").all_inner_texts() == ["earliest", "1.0", "1.4"]
    page.locator("#sources").get_by_role("link", name="GO-1").click()
    assert json.loads(page.locator("pre").inner_text()) == RECORDS[1]


def test_every_formats_page_fits_a_phone(page, tenant, front):
    tenant.run(*RECORDS, osv("GO-9", withdrawn="2025-01-01T00:00:00Z"), *(record() for record in EVERY_FORMAT))
    page.set_viewport_size({"width": 360, "height": 700})
    for path in (
        "",
        "decisions",
        "watches",
        "check?packages=pkg:npm/widget@2.0.0",
        *(f"flaws/{one}" for one in tenant.members()),
    ):
        assert page.goto(front + path).status == 200
        assert page.locator("html").evaluate("html => html.scrollWidth") == 360, path
    page.set_viewport_size({"width": 1280, "height": 1000})


def test_search_and_the_cases_that_find_nothing(page, tenant, front):
    tenant.run(*RECORDS, osv("GHSA-b", cve(2), cve(3)), osv("GO-2", cve(4), "X-1"), osv("GO-3", cve(5), "X-1"))
    page.goto(front)
    page.get_by_label("Words, a package or an id").fill("runs code")
    page.keyboard.press("Enter")
    expect(page.locator(".result")).to_have_count(1)
    assert "q=runs+code" in page.url
    for path, status, words in [
        ("?q=nothing", 200, "Nothing"),
        ("?cwe=many", 400, "not a CWE"),
        (f"flaws/{cve(9)}", 404, cve(9)),
        ("flaws/X-1", 300, cve(5)),
    ]:
        assert page.goto(front + path).status == status
        expect(page.locator("main")).to_contain_text(words)


def test_a_dropped_sbom_has_an_address_and_links_its_findings(page, tenant, front, tmp_path):
    tenant.run(*RECORDS)
    sbom = {"bomFormat": "CycloneDX", "components": [{"purl": "pkg:npm/widget@1.0.0"}]}
    signed = gzip.compress(json.dumps(dsse(sbom)).encode())
    for data, words in (
        (b"{}", "not a CycloneDX"),
        (signed, "The signature on the SBOM was not checked."),
        (json.dumps(sbom).encode(), "Findings: 1"),
    ):
        (tmp_path / "bom.json").write_bytes(data)
        page.goto(front + "check")
        page.locator("input[name=sbom]").set_input_files(tmp_path / "bom.json")
        page.get_by_role("button", name="Check the SBOM").click()
        expect(page.locator("main")).to_contain_text(words)
    page.goto(page.url)
    page.get_by_role("link", name=A).click()
    expect(page.locator("h1")).to_have_text(A)


def test_a_product_is_watched_given_vex_and_removed(page, tenant, front, tmp_path):
    tenant.run(*RECORDS)
    page.goto(front + "watches")
    page.get_by_label("Name").fill("shop")
    page.get_by_label("SBOM").set_input_files(saved(tmp_path / "bom.json", cyclonedx("pkg:npm/widget@1.0.0")))
    page.get_by_role("button", name="Watch").click()
    expect(page.locator("main")).to_contain_text("Findings: 1")
    page.get_by_text("Change or remove").click()
    document = openvex(statement(A, "pkg:npm/widget", impact_statement=HOSTILE), statement(HOSTILE, HOSTILE))
    page.get_by_label("VEX to add").set_input_files(saved(tmp_path / "vex.json", document))
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".decision")).to_contain_text(HOSTILE)
    assert page.locator("img, script").count() == 0
    page.get_by_text("Change or remove").click()
    for _ in ("ask", "confirm"):
        page.get_by_role("button", name="Stop watching").click()
    page.goto(front + "watches")
    expect(page.locator("main")).to_contain_text("Nothing is watched")


def fill_in_decision(page, choice):
    card = page.locator("#range-disagree")
    card.get_by_text("Decide", exact=True).click()
    card.get_by_label(choice).check()
    card.get_by_label("Why").fill("We read the fix.")
    return card


def test_nobody_decides_on_claims_that_they_have_not_seen(page, tenant, front):
    tenant.run(*RECORDS)
    page.goto(f"{front}flaws/{A}")
    card = fill_in_decision(page, "Follow ghsa")
    card.get_by_label("Your name").fill("curator")
    tenant.run(osv("GO-1", A, day=2, package="widget", span=("0", "4.0.0")))
    card.get_by_role("button", name="Save the decision").click()
    expect(page.locator("main")).to_contain_text("changed its claim")
    expect(card.get_by_label("Why")).to_have_value("We read the fix.")
    assert tenant.show(A)["decisions"] == []


def test_all_of_a_search_is_decided_at_once(page, tenant, front):
    tenant.run(*RECORDS, osv("GHSA-b", cve(2), vector=CRITICAL), osv("GO-2", cve(2), vector=MEDIUM))
    page.goto(f"{front}?conflict=severity-disagree&decision=open")
    form = page.locator("details:has(form[action$=decide-all])")
    form.locator("summary").click()
    form.get_by_label("Decision").select_option("acknowledge")
    form.get_by_label("Why").fill("Seen.")
    form.get_by_label("Your name").fill("curator")
    form.get_by_role("button").click()
    assert tenant.show(A)["decisions"] == []
    page.get_by_role("button", name="Decide these 2").click()
    expect(page.locator(".decision.standing")).to_have_count(2)
    page.get_by_text("Undo the batch").click()
    page.get_by_label("Why").fill("Too hasty.")
    page.get_by_role("button", name="Preview").click()
    page.get_by_role("button", name="Withdraw these 2").click()
    expect(page.locator(".decision.withdrawn")).to_have_count(2)


def test_a_curator_works_through_the_queue_span_by_span(page, tenant, front):
    two_branches = [entry("npm", "gadget", "1.4.0"), entry("npm", "gadget", "2.0.5", "2.0.0")]
    other = osv("GHSA-b", cve(2), affected=two_branches), osv("GO-2", cve(2), package="gadget", span=("0", "1.3.0"))
    tenant.run(*RECORDS, *other)
    page.goto(f"{front}?conflict=range-disagree&decision=open&sort=advisoryId+desc")
    page.get_by_role("link", name=cve(2)).click()
    card = page.locator("#range-disagree")
    expect(card.locator(".effects").nth(1)).to_contain_text(">=1.3.0 <1.4.0; >=2.0.0 <2.0.5")
    card.get_by_label("Decide span by span").check()
    card.get_by_role("group", name=">=1.3.0").get_by_label("Follow go disputed → suppressed").check()
    card.get_by_label("Why").fill("We read the fix.")
    card.get_by_label("Your name").fill("Zoë")
    card.get_by_label("Expires").fill("2020-01-01")
    card.get_by_role("button", name="Save the decision").click()
    expect(page.get_by_role("alert")).to_contain_text("already passed")
    card.get_by_label("Expires").fill("")
    card.get_by_role("button", name="Save the decision").click()
    expect(page.get_by_role("status")).to_contain_text("partly open")
    [made] = tenant.show(cve(2))["decisions"]
    assert (made["why"], [span["versions"]["start"] for span in made["spans"]]) == ("We read the fix.", ["1.3.0"])
    page.get_by_role("link", name="Next conflict").click()
    expect(page.locator("h1")).to_have_text(A)
    card.get_by_label("Follow ghsa").check()
    card.get_by_label("Why").fill("Backported.")
    card.get_by_role("button", name="Save, and go to the next").click()
    expect(page.locator("article.result h3 a")).to_have_text([cve(2)])
    assert tenant.show(A)["decisions"][0]["author"] == "Zoë"
    page.goto(f"{front}flaws/{A}")
    card.get_by_text("Withdraw the decision").click()
    card.locator("form[action$=withdraw]").get_by_label("Why").fill("It was not.")
    card.get_by_role("button", name="Withdraw").click()
    expect(page.get_by_role("status")).to_contain_text("the decision is withdrawn")


def test_a_form_from_elsewhere_changes_nothing(tenant, owner, front):
    tenant.run(*RECORDS)
    form = {"advisoryId": A, "reason": "range-disagree", "choice": "acknowledge", "why": "x", "author": "x"}
    assert owner.post(f"{front}decide", data=form).status_code == 403
    form["formKey"] = owner.get(front).cookies.get("concelier_form") or owner.cookies["concelier_form"]
    assert owner.post(f"{front}decide", data=form, headers={"Origin": "http://127.0.0.1:1"}).status_code == 403
    assert owner.post(f"{front}decide", data=form | {"formKey": "other"}).status_code == 403
    assert tenant.show(A)["decisions"] == []
    assert owner.post(f"{front}decide", data=form).status_code == 303


def hostile(value, key=""):
    """All text but what a reader needs in order to tell the format, the flaw and its dates."""
    if isinstance(value, dict):
        return {name: hostile(inner, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [hostile(inner, key) for inner in value]
    is_needed = not isinstance(value, str) or value[:2] == "20" or value.startswith(("CVE-", "CVSS:", "cpe:", "pkg:"))
    is_needed |= key.lower().endswith(("type", "status", "state", "csaf_version", "namespace", "category", "system"))
    return value if is_needed else f"javascript:alert(1)//{HOSTILE}" if key == "url" else f"{value}{HOSTILE}"


def test_hostile_text_in_every_field_stays_text(page, tenant, front, common_home):
    marked = [one | {"id": one["id"] + "<img/src=x>"} for one in RECORDS[:2]]
    texts = {
        "summary": HOSTILE,
        "details": HOSTILE,
        "references": [{"type": "FIX", "url": f"https://e.example/{HOSTILE}"}],
    }
    run = tenant.run(*(one | texts for one in marked), *(hostile(record()) for record in EVERY_FORMAT))
    assert run.observed.added >= len(EVERY_FORMAT)
    Advisories(tenant.tenant, common_home).decide(A, "range-disagree", prefer="ghsa", why=HOSTILE, author=HOSTILE)
    Advisories(tenant.tenant, common_home).correct(A, "pkg:npm/other", range="vers:npm/<2", why=HOSTILE, author=HOSTILE)
    records = [f"records/{one['_id']}" for one in tenant.export("observations")]
    flaws = [f"flaws/{name}" for name in tenant.members() if "/" not in name]
    asked = [f"{path}{HOSTILE}" for path in ("?q=", "?cwe=", "flaws/", "check?packages=")]
    for path in ("", "decisions", "corrections", "check?packages=pkg:npm/widget@2.5.0", *asked, *flaws, *records):
        response = page.goto(front + path)
        assert response.status < 500
        assert response.headers["content-security-policy"].startswith("default-src 'none'")
        assert "onerror" in page.content() or path in flaws + records, path
        assert page.locator("img, script, [onerror], a[href^='javascript' i]").count() == 0, path


def test_a_visitor_reads_advisories_and_needs_the_printed_link_for_more(page, tenant, common_server, front, tmp_path):
    tenant.run(*RECORDS)
    page.context.clear_cookies()
    page.goto(front + "check")
    page.locator("input[name=sbom]").set_input_files(saved(tmp_path / "bom.json", cyclonedx("pkg:npm/widget@1.0.0")))
    page.get_by_role("button", name="Check the SBOM").click()
    expect(page.locator("main")).to_contain_text("Your files were not kept")
    assert not (tenant.settings.home / "uploads" / tenant.tenant).exists()
    page.get_by_role("link", name=A).click()
    expect(page.get_by_text("Decide", exact=True)).to_have_count(0)
    page.get_by_role("link", name="Sign in to decide").click()
    page.get_by_label("Token").fill(common_server.sign_in_link.partition("token=")[2])
    page.get_by_role("button", name="Sign in").click()
    expect(page.locator("#range-disagree").get_by_text("Decide", exact=True)).to_be_visible()

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("link", name="Sign in", exact=True)).to_be_visible()
    assert page.goto(front + "watches").status == 401
    page.goto(common_server.sign_in_link)
    assert "token" not in page.url
    assert page.goto(front + "watches").status == 200


def test_with_tokens_a_person_signs_in_and_sees_only_their_tenants(page, embedded):
    for name in ("default", "acme", "secret"):
        Pipeline(embedded.settings, name).run(*RECORDS)
    reads = concelier("token", "create", "--tenant", "default", "--tenant", "acme").stdout.strip()
    writes = concelier("token", "create", "--write", "--name", "security team").stdout.strip()

    def sign_in(token):
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Sign in").click()

    with serving() as server:
        flaw = f"{server.url}/t/default/flaws/{A}"
        assert page.goto(flaw).status == 401
        sign_in("wrong")
        sign_in(reads)
        expect(page.locator("main")).to_contain_text("Your token only reads")
        page.goto(server.url)
        assert sorted(page.locator("main a").all_inner_texts()) == ["acme", "default"]
        assert page.goto(f"{server.url}/t/secret/").status == 403
        assert page.goto(f"{server.url}/v1/events").status == 401
        page.goto(flaw)
        page.get_by_role("button", name="Sign out").click()
        sign_in(writes)
        page.goto(flaw)
        fill_in_decision(page, "Follow go").get_by_role("button", name="Save the decision").click()
        expect(page.locator("#range-disagree .decision")).to_contain_text("security team")
    page.context.clear_cookies()
