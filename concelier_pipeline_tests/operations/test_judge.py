"""Accepting a risk and ruling a flaw out."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from concelier_pipeline import Advisories, NotFoundError, UsageError
from concelier_pipeline.model.event import FINDING_UPDATED
from concelier_pipeline.operations.judge import Judging, judge_in_watches
from concelier_pipeline.packages.identity.patch_releases import is_same_or_later_patch
from concelier_pipeline.queries.watches.stored import match_watch
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.matching import distro
from concelier_pipeline_tests.support.records import CRITICAL, MEDIUM, cpe_match, cve, kev, nvd_record, osv
from concelier_pipeline_tests.support.sboms import cyclonedx, openvex, saved, statement

A, WIDGET = cve(1), "pkg:npm/widget@1.2.0"
ACCEPT = {"why": "We are affected, and upgrade in May.", "expires_at": "2099-01-01"}
UNREACHED = {"justification": "vulnerable_code_not_in_execute_path"}
HERON = "pkg:deb/debian/heron@2.36.1-8?arch=amd64&distro=debian-12"
HERON_LIBRARY = "pkg:deb/debian/libheron1@2.36.1-8?arch=amd64&upstream=heron&distro=debian-12"
HERON_TOOLS = "pkg:deb/debian/herontools@1%3A2.36.1-8?arch=amd64&upstream=heron%402.36.1-8&distro=debian-12"


def flaw(day=1, vector=MEDIUM, fixed=None):
    return osv("GHSA-a", A, package="widget", span=("0", fixed) if fixed else ("0",), vector=vector, day=day)


@pytest.fixture
def watch(tmp_path):
    return lambda name, *purls: Advisories().watch(name, saved(tmp_path / "bom.json", cyclonedx(*purls)))


def report_of(pipeline, name="shop"):
    with pipeline.store() as store:
        return match_watch(store, pipeline.settings, name)


def open_purls(pipeline, name="shop"):
    return [finding.purl for finding in report_of(pipeline, name).findings]


def states():
    return Advisories().judgments().state.tolist()


def test_an_acceptance_says_affected_and_a_ruling_says_not_affected(embedded, tmp_path):
    embedded.run_whole(flaw())
    file = tmp_path / "vex.json"
    Advisories().accept("GHSA-a", WIDGET, vex=file, **ACCEPT)
    Advisories().rule_out(A, "pkg:npm/widget@1.5.0", vex=file, product="shop@3", **UNREACHED)
    accepted, ruled_out = json.loads(file.read_text())["statements"]
    assert (accepted["status"], accepted["action_statement"]) == ("affected", ACCEPT["why"])
    assert accepted["vulnerability"] == {"name": A, "aliases": ["GHSA-a"]}
    assert (ruled_out["status"], ruled_out["products"][0]["@id"]) == ("not_affected", "pkg:generic/shop@3")
    report = Advisories().match_report([WIDGET, "pkg:npm/widget@1.5.0"], vex=file, product="shop@3")
    assert [finding["vex"]["status"] for finding in report["suppressed"]] == ["affected", "not_affected"]
    # A vendor's plain `affected` accepts nothing on our behalf, even with an expiry.
    plain = saved(file, openvex(statement(A, WIDGET, status="affected", status_notes="Expires 2099-01-01")))
    assert len(Advisories().match_report(WIDGET, vex=plain)["findings"]) == 1


@pytest.mark.parametrize(
    ("before", "change", "why", "cause"),
    [
        (flaw(), kev([1]), "kev", "the flaw is now known to be exploited"),
        (flaw(), flaw(2, CRITICAL), "advisory", "its severity rose from medium to critical"),
        (flaw(vector=None), flaw(2), "advisory", "its severity rose from unrated to medium"),
        (flaw(), flaw(2, fixed="2.0.0"), "advisory", "a fix now exists"),
        (flaw(vector=CRITICAL, fixed="2.0.0"), flaw(2, fixed="3.0.0"), None, None),
    ],
)
def test_an_acceptance_reopens_when_the_risk_grows(embedded, watch, tmp_path, before, change, why, cause):
    embedded.run(before)
    watch("shop", WIDGET)
    watch("ruled-out", WIDGET)
    Advisories().accept(A, watch="shop", **ACCEPT)
    Advisories().accept(A, WIDGET, vex=tmp_path / "vex.json", **ACCEPT)
    Advisories().rule_out(A, watch="ruled-out", **UNREACHED)
    embedded.run()
    embedded.run(change)
    events = embedded.export("events", FINDING_UPDATED)
    assert [
        (event["watch"], event["change"], event["why"], event["finding"]["reopened_because"]) for event in events
    ] == ([("shop", "opened", why, cause)] if cause else [])
    in_file = Advisories().match_report(WIDGET, vex=tmp_path / "vex.json")["findings"]
    assert [finding["vex"]["reopenedBecause"] for finding in in_file] == [cause] * bool(cause)
    assert (states(), embedded.faults()) == (["reopened" if cause else "standing", "standing"], {})
    Advisories().accept(A, watch="shop", **ACCEPT | {"why": "We looked again."})
    assert (open_purls(embedded), states()) == ([], ["withdrawn", "standing", "standing"])


@pytest.mark.parametrize(
    ("scheme", "earlier", "later", "expected"),
    [
        ("semver", "1.2.0", "1.2.7", True),
        ("semver", "1.2.3", "1.2.2", False),
        ("semver", "1.2.0", "1.3.0", False),
        ("semver", "1.2.0", "1.20.0", False),
        ("deb", "2.36.1-8", "1:2.36.1-8+deb11u2", True),
        ("deb", "1:2.36.1-8", "2.36.1-9", False),
        ("deb", "20210119", "20230311", False),
        ("rpm", "1:3.0.7-27.el9", "1:3.0.7-28.el9_4", True),
    ],
)
def test_what_counts_as_a_patch_release(scheme, earlier, later, expected):
    assert is_same_or_later_patch(scheme, earlier, later) is expected


def test_only_an_acceptance_survives_a_patch_release(embedded, watch):
    embedded.run_whole(flaw())
    for name in ("shop", "ruled-out"):
        watch(name, WIDGET)
    Advisories().accept(A, watch="shop", **ACCEPT)
    Advisories().rule_out(A, watch="ruled-out", **UNREACHED)
    others = ["pkg:npm/widget@1.1.9", "pkg:npm/widget@1.3.0"]
    for name in ("shop", "ruled-out"):
        watch(name, "pkg:npm/widget@1.2.1", *others)
    assert (open_purls(embedded), len(open_purls(embedded, "ruled-out"))) == (others, 3)
    assert states() == ["standing", "unused"]


def test_a_source_package_stands_for_its_binaries(embedded, watch, tmp_path):
    embedded.run_whole(distro("DEBIAN-1", "Debian:12", "heron", "9.0-1", A))
    binaries = [HERON, HERON_LIBRARY, HERON_TOOLS]
    watch("shop", *binaries)

    def covered(package, **options):
        made = Advisories().accept(A, package, watch="shop", dry_run=True, **ACCEPT, **options)
        return [finding["purl"] for finding in made["covers"]]

    assert covered(HERON) == covered("heron") == covered("pkg:deb/debian/heron") == covered(None) == binaries
    assert covered(HERON, only_this_binary=True) == [HERON]
    for spelling in ("1:2.36.1-8", "1%3A2.36.1-8", "2.36.1-8", "2.36.1-8?epoch=1"):
        assert covered(f"pkg:deb/debian/herontools@{spelling}") == [HERON_TOOLS]
    with pytest.raises(NotFoundError, match="it has the flaw in: pkg:deb/debian/heron"):
        covered("pkg:deb/debian/heron@2.35-1")
    assert open_purls(embedded) == binaries

    file, sbom = tmp_path / "vex.json", tmp_path / "bom.json"
    Advisories().rule_out(A, HERON, vex=file, **UNREACHED)
    assert len(Advisories().match_report(sbom=sbom, vex=file)["findings"]) == 2
    Advisories().accept(A, HERON, vex=file, **ACCEPT)
    patched = saved(sbom, cyclonedx(*(purl.replace("-8", "-8%2Bdeb12u1") for purl in binaries)))
    assert len(Advisories().match_report(sbom=patched, vex=file)["suppressed"]) == 3


def test_a_component_that_has_only_a_cpe_can_be_judged(embedded, tmp_path):
    embedded.run_whole(nvd_record(1, cpe_match("a:quill:heron", EndExcluding="9.0")))

    def watch_heron(version):
        listed = [{"type": "library", "name": "heron", "version": version, "cpe": "cpe:2.3:a:quill:heron"}]
        Advisories().watch("shop", saved(tmp_path / "bom.json", cyclonedx(components=listed)))
        return len(open_purls(embedded))

    assert watch_heron("8.1.0") == 1
    Advisories().accept(A, watch="shop", **ACCEPT)
    assert [watch_heron(version) for version in ("8.1.0", "8.1.2", "8.2.0")] == [0, 0, 1]


def test_one_judgment_covers_several_watches_or_none(pipeline, watch):
    pipeline.run_whole(flaw())
    watch("shop", WIDGET)
    watch("till", "pkg:npm/widget@1.5.0")
    watch("clean", "pkg:npm/other@1.0.0")
    with pytest.raises(NotFoundError, match="clean has no finding"):
        Advisories().accept(A, watch=["shop", "clean"], **ACCEPT)
    assert states() == []
    first, again = (Advisories().accept(A, watch=["shop", "till"], **ACCEPT)["id"] for _ in range(2))
    assert (again, states()) == (first, ["standing", "standing"])
    Advisories().withdraw_judgment(first, why="The till faces the street.", watch="till")
    assert (open_purls(pipeline), len(open_purls(pipeline, "till"))) == ([], 1)
    assert Advisories().judgments().withdrawn_why.fillna("").tolist() == ["", "The till faces the street."]
    pipeline.run()
    assert Advisories().findings().vex_status.fillna("").tolist() == ["affected", ""]


def test_a_corrected_ruling_does_not_come_back(embedded, watch):
    embedded.run_whole(flaw())
    watch("shop", WIDGET, "pkg:npm/widget@1.2.1")
    Advisories().rule_out(A, watch="shop", **UNREACHED)
    correction = Advisories().accept(A, "pkg:npm/widget@1.2.1", watch="shop", **ACCEPT)["id"]
    Advisories().withdraw_judgment(correction, why="We will not live with it.")
    assert (open_purls(embedded), states()) == (["pkg:npm/widget@1.2.1"], ["standing", "withdrawn"])


def test_a_judgment_that_would_cover_too_much_or_nothing_is_refused(embedded, watch, tmp_path):
    embedded.run_whole(flaw())
    watch("shop", WIDGET)
    file = tmp_path / "vex.json"
    for package, cause in ((None, "name the package"), ("pkg:npm/widget", "has no version"), (" ", "is empty")):
        with pytest.raises(UsageError, match=cause):
            Advisories().accept(A, package, vex=file, **ACCEPT)
    with pytest.raises(UsageError, match="justification must be"):
        Advisories().rule_out(A, watch="shop", justification="")
    dissent = statement(A, WIDGET, status="affected", timestamp="2099-01-01T00:00:00Z")
    Advisories().watch("shop", vex=saved(file, openvex(dissent)))
    with pytest.raises(UsageError, match=r"a statement in vex\.json keeps the finding open"):
        Advisories().accept(A, watch="shop", **ACCEPT)
    assert states() == []


def test_the_commands(embedded, watch):
    embedded.run_whole(flaw())
    watch("shop", WIDGET)
    printed = concelier("rule-out", A, "--watch", "shop", "--justification", UNREACHED["justification"]).stdout
    assert f"{A} is ruled out, for 1 finding:\n  shop: {WIDGET} " in printed
    assert concelier_json("export", "vex", "--watch", "shop")["statements"][0]["status"] == "not_affected"
    concelier("judgments", "withdraw", 1, "--why", "It is reached after all.", "--author", "second")
    assert "withdrawn by second" in concelier("judgments", "list").stdout


def test_commands_that_accept_at_once_lose_no_statement(embedded, tmp_path):
    flaws = [cve(number) for number in range(6)]
    embedded.run(*(osv(f"GHSA-{flaw}", flaw, package="widget") for flaw in flaws))
    file = tmp_path / "repository" / "vex.json"
    file.parent.mkdir()
    options = ["pkg:npm/widget@1.0.0", "--why", "Never called.", "--expires", "2099-01-01", "--vex", file]
    with ThreadPoolExecutor(len(flaws)) as pool:
        list(pool.map(lambda flaw: concelier("accept", flaw, *options), flaws))
    assert sorted(entry["vulnerability"]["name"] for entry in json.loads(file.read_text())["statements"]) == flaws
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize(
    ("named", "sibling"), [(WIDGET, "pkg:npm/widget@1.2.5"), (HERON, HERON.replace("amd64", "i386"))]
)
def test_a_judgment_and_its_export_leave_out_a_sibling_that_was_not_listed(embedded, watch, tmp_path, named, sibling):
    embedded.run_whole(flaw(), distro("DEBIAN-1", "Debian:12", "heron", "9.0-1", A))
    watch("shop", named, sibling)
    for judge, options in ((Advisories().accept, ACCEPT), (Advisories().rule_out, UNREACHED)):
        made = judge(A, named, watch="shop", only_this_binary=True, **options)
        assert ([finding["purl"] for finding in made["covers"]], open_purls(embedded)) == ([named], [sibling])
        with pytest.warns(UserWarning, match="names no product|have no statement"):
            file = saved(tmp_path / "vex.json", Advisories().export_vex("shop"))
        findings = Advisories().match_report([named, sibling], vex=file)["findings"]
        assert [finding["purl"] for finding in findings] == [sibling]


def test_the_notices_about_an_exports_product_name_the_option(embedded, watch):
    embedded.run_whole(flaw())
    watch("shop", WIDGET)
    Advisories().rule_out(A, WIDGET, watch="shop", **UNREACHED)
    with pytest.warns(UserWarning, match="names no product.*--product"):
        Advisories().export_vex("shop")
    with pytest.warns(UserWarning, match="has no version.*--product"):
        Advisories().export_vex("shop", product="pkg:oci/shop")


def test_two_copies_that_no_statement_can_tell_apart_are_judged_together(embedded, watch):
    embedded.run_whole(flaw())
    first, second = f"{WIDGET}?package-id=1", f"{WIDGET}?package-id=2"
    watch("shop", first, second)
    seen = Advisories().accept(A, watch="shop", dry_run=True, **ACCEPT)["covers"][0]["seen"]
    with embedded.store() as store, pytest.raises(UsageError, match="would also cover"):
        judge_in_watches(store, embedded.settings, Judging(A, author="me", **ACCEPT), ["shop"], {"shop": {first: seen}})
    assert len(Advisories().accept(A, first, watch="shop", **ACCEPT)["covers"]) == 2


def test_a_patch_release_with_a_greater_risk_is_accepted_with_the_earlier_release(embedded, watch):
    graver = osv("GHSA-b", A, package="widget", span=("1.2.5", "2.0.0"), vector=MEDIUM)
    embedded.run_whole(osv("GHSA-a", A, package="widget", span=("0",), vector=MEDIUM), graver)
    watch("shop", WIDGET, "pkg:npm/widget@1.2.5")
    covers = Advisories().accept(A, watch="shop", **ACCEPT)["covers"]
    assert ([finding["risk"]["hasFix"] for finding in covers], open_purls(embedded)) == ([False, True], [])


@pytest.mark.parametrize(
    ("first", "package", "later", "options"),
    [
        ([WIDGET], None, ["pkg:npm/widget@1.2.1"], {}),
        ([HERON_LIBRARY, HERON], "heron", [HERON_LIBRARY, HERON], {}),
        ([WIDGET], None, [WIDGET], {"product": "shop@3"}),
    ],
)
def test_a_replaced_acceptance_does_not_come_back(embedded, tmp_path, first, package, later, options):
    def watch(purls):
        Advisories().watch("shop", saved(tmp_path / "bom.json", cyclonedx(*purls)), product="shop@3")

    embedded.run_whole(flaw(), distro("DEBIAN-1", "Debian:12", "heron", "9.0-1", A))
    watch(first)
    Advisories().accept(A, package, watch="shop", **ACCEPT)
    watch(later)
    replacement = Advisories().rule_out(A, later[0], watch="shop", **UNREACHED, **options)["id"]
    Advisories().withdraw_judgment(replacement, why="It is reached, and we will not live with it.")
    assert open_purls(embedded) == later[:1]


def test_a_first_fix_reopens_even_if_the_record_names_only_the_last_affected_version(embedded, watch):
    def ending_in(event, day):
        record = flaw(day)
        record["affected"][0]["ranges"][0]["events"] += event
        return record

    embedded.run_whole(ending_in([], 1), osv("GHSA-b", cve(2), package="widget", span=("0", "2.0.0")))
    watch("shop", WIDGET)
    Advisories().accept(A, watch="shop", **ACCEPT)
    embedded.run()
    embedded.run(ending_in([{"last_affected": "1.9.0"}], 2))
    assert embedded.export("events", FINDING_UPDATED)[-1]["finding"]["reopened_because"] == "a fix now exists"
    assert (states(), embedded.faults()) == (["reopened"], {})
