"""A correction decides a package's verdict everywhere, and only as long as the sources' claims are unchanged."""

import pytest

from concelier_pipeline import Advisories
from concelier_pipeline.cli.render.history import print_history
from concelier_pipeline.model.errors import NotFoundError, OutdatedError, UsageError
from concelier_pipeline.operations.dump import dump
from concelier_pipeline.operations.restore import checked_manifest, restore
from concelier_pipeline.packages.ranges.corrections import checked_range
from concelier_pipeline.queries.corrections.listing import list_corrections
from concelier_pipeline.queries.history.timeline import history
from concelier_pipeline.queries.osv import protocol
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline_tests.support.matching import distro, entry, finding, report, verdicts
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import HIGH, cpe_match, cve, denial, nvd_record, osv

WIDGET, FLAW = "pkg:npm/widget", cve(1)
GHSA = osv("GHSA-a", FLAW, package="widget", vector=HIGH)
PYSEC = osv("PYSEC-1", FLAW, package="widget", span=("0", "1.5.0"))
CURL = "pkg:deb/debian/curl"


def correct(purl=WIDGET, flaw=FLAW, why="Read the fix.", **options):
    return Advisories().correct(flaw, purl, why=why, author="tester", **options)


def states(as_of=None):
    return list(Advisories(as_of=as_of).corrections()["state"])


def served(pipeline, purl):
    with pipeline.store() as store:
        answer = protocol.query(
            catalog_of(store), pipeline.settings, protocol.Query(protocol.QueriedPackage(purl=purl))
        )
    return {"own" if "LOCAL" in record["id"] else record["id"]: record for record in answer.get("vulns", ())}


def test_a_correction_decides_the_verdict_the_fix_and_the_upgrade(pipeline, tmp_path):
    first = pipeline.run_whole(GHSA, PYSEC)
    correct(range=">=1.0.0, <3.0.0")
    for version in ("1.2.0", "1.7.0", "2.5.0"):
        answer = report(pipeline, f"{WIDGET}@{version}")
        [found] = answer.findings
        assert (found.verdict, found.band, found.fixed_in) == ("affected", "high", ("3.0.0",))
        assert answer.upgrades[0].to == "3.0.0"
        assert [(claim.fixed, claim.overruled) for claim in found.claims if claim.source == "ghsa"] == [
            (("2.0.0",), True)
        ]
    answer = report(pipeline, f"{WIDGET}@0.5.0", f"{WIDGET}@3.0.0")
    [cleared] = answer.suppressed
    assert not answer.findings
    assert not answer.upgrades
    assert (cleared.corrections[0].author, cleared.corrections[0].why) == ("tester", "Read the fix.")
    assert verdicts(pipeline, f"{WIDGET}@0.5.0", as_of=first.id) == {FLAW: "affected"}
    assert dict(Advisories().ranges()[["source", "overruled"]].values) == {"_local": False, "ghsa": True, "pysec": True}

    digest = pipeline.state().digest
    assert pipeline.run(replay=True).digest == digest
    assert not pipeline.faults()
    with pipeline.open() as run:
        dump(run, tmp_path / "dump.zip")
    copy = Pipeline(Settings(tmp_path / "other"))
    with copy.open() as run:
        assert restore(run, tmp_path / "dump.zip", checked_manifest(tmp_path / "dump.zip")).digest == digest
    assert verdicts(copy, f"{WIDGET}@2.5.0") == {FLAW: "affected"}

    correct(withdraw=True, why="That was another branch.")
    assert verdicts(pipeline, f"{WIDGET}@1.7.0") == {FLAW: "disputed"}
    assert not verdicts(pipeline, f"{WIDGET}@2.5.0")
    assert states() == ["withdrawn"]


def test_an_upgrade_does_not_hide_a_flaw_that_the_correction_puts_in_the_newer_version(embedded):
    embedded.run_whole(GHSA, osv("GHSA-b", cve(2), package="widget"))
    correct(range=">=2.0.0")
    [upgrade] = report(embedded, f"{WIDGET}@1.0.0").upgrades
    assert (upgrade.to, upgrade.fixes, upgrade.remaining) == ("2.0.0", (cve(2),), (FLAW,))


def test_a_package_that_no_source_names_gets_a_finding_and_no_conflict(embedded):
    embedded.run_whole(GHSA)
    made = correct("pkg:npm/gadget", range="<1.0.0")
    assert "No source names" in made["notes"][0]
    assert verdicts(embedded, "pkg:npm/gadget@0.9.0") == {FLAW: "affected"}
    correct(not_affected=True)
    assert not embedded.conflicts(FLAW)
    assert not verdicts(embedded, f"{WIDGET}@trunk")
    assert not verdicts(embedded, WIDGET)


def test_a_correction_of_one_artifact_hides_no_finding_of_a_guessed_group(embedded):
    embedded.run(osv("GHSA-a", FLAW, affected=[entry("Maven", "org.real:core", "2.0")]), osv("GHSA-b", cve(2)))
    correct("pkg:maven/core/core", cve(2), range="<1.0")
    assert verdicts(embedded, "pkg:maven/core/core@1.5") == {FLAW: "unknown"}


SAME = GHSA["affected"]


@pytest.mark.parametrize(
    ("arrival", "source", "cause"),
    [
        (osv("GHSA-a", FLAW, package="widget", day=2, span=("0", "2.1.0")), None, "ghsa GHSA-a changed its claim"),
        (osv("GO-1", FLAW, package="widget"), None, "go GO-1 made a new claim"),
        (osv("PYSEC-1", FLAW, day=2, withdrawn="2025-01-02T00:00:00Z"), None, "pysec PYSEC-1 dropped its claim"),
        (osv(FLAW, package="widget", span=("0", "9.0.0")), None, f"osv {FLAW} made a new claim"),
        (osv(FLAW, package="widget"), None, None),
        (GHSA, "mirror", None),
        (osv("GO-1", FLAW, package="gadget"), None, None),
        (osv("GHSA-a", FLAW, day=2, summary="New", affected=[SAME[0] | {"versions": ["1.0.0"]}]), None, None),
    ],
)
def test_a_correction_reopens_when_a_claim_changes(embedded, arrival, source, cause):
    embedded.run(GHSA, PYSEC)
    correct(not_affected=True)
    embedded.run(arrival, source=source)
    assert embedded.show(FLAW)["corrections"][0]["reopenedBecause"] == cause
    assert verdicts(embedded, f"{WIDGET}@1.0.0") == ({FLAW: "affected"} if cause else {})


def test_a_reopened_correction_still_accuses_and_can_be_confirmed(embedded):
    embedded.run(GHSA)
    correct(range=">=1.0.0|<3.0.0")
    changed = embedded.run(osv("GHSA-a", FLAW, package="widget", day=2, span=("0", "2.1.0")))
    assert finding(embedded, f"{WIDGET}@2.5.0").verdict == "disputed"
    assert finding(embedded, f"{WIDGET}@0.5.0").corrections[0].state == "reopened"
    embedded.run(osv("GHSA-a", FLAW, package="widget", day=3))
    assert (states(changed.id), states()) == (["reopened"], ["standing"])
    embedded.run(osv("GHSA-a", FLAW, package="widget", day=4, span=("0", "2.2.0")))
    correct(range=">=1.0.0|<3.0.0")
    assert states() == ["standing"]
    told = [change for change in Advisories().history(FLAW)["change"] if change.startswith("correct")]
    assert told == ["corrected", "correction-reopened", "correction-restored", "correction-reopened", "corrected"]


def test_the_printed_history_says_what_was_corrected_and_by_whom(embedded, capsys):
    embedded.run(GHSA)
    correct(not_affected=True)
    with embedded.store() as store:
        print_history(history(store, FLAW))
    assert f"tester stated that {WIDGET} is not affected" in capsys.readouterr().out


def test_a_correction_follows_a_flaw_that_gets_a_cve(embedded):
    embedded.run(osv("GHSA-a", package="widget"))
    correct(flaw="GHSA-a", not_affected=True)
    embedded.run(osv("GHSA-a", FLAW, package="widget", day=2))
    assert [found.advisory_id for found in report(embedded, f"{WIDGET}@1.0.0").suppressed] == [FLAW]
    correct(withdraw=True)
    assert verdicts(embedded, f"{WIDGET}@1.0.0") == {FLAW: "affected"}


def test_a_correction_follows_a_linked_record_and_covers_no_claim_that_the_link_brings(embedded):
    embedded.run(GHSA, osv("GO-1", package="widget"))
    correct(flaw="GO-1", not_affected=True)
    Advisories().link("GO-1", FLAW, why="The same flaw.")
    [moved] = embedded.show(FLAW)["corrections"]
    assert moved["reopenedBecause"] == "ghsa GHSA-a made a new claim"
    assert verdicts(embedded, f"{WIDGET}@1.0.0") == {FLAW: "affected"}
    assert not embedded.faults()


def test_a_correction_covers_one_release_and_the_errata_of_other_linksets(embedded):
    both = [entry(f"Debian:{release}", "curl", "2.0-1") for release in (11, 12)]
    erratum = distro("DSA-1", "Debian:12", "curl", "2.0-1", upstream=[FLAW, cve(2)])
    embedded.run_whole(osv(f"DEBIAN-{FLAW}", upstream=[FLAW], affected=both), erratum)
    made = correct("pkg:deb/debian/libcurl4?upstream=curl&distro=bookworm", f"DEBIAN-{FLAW}", not_affected=True)
    assert (made["correction"]["advisoryId"], made["correction"]["package"]) == (FLAW, CURL)
    assert verdicts(embedded, f"{CURL}@1.0-1?distro=debian-12") == {cve(2): "affected"}
    assert verdicts(embedded, f"{CURL}@1.0-1?distro=debian-11") == {FLAW: "affected"}
    assert set(served(embedded, f"{CURL}@1.0-1?distro=debian-12")) == {"DSA-1"}
    embedded.run(distro("DLA-1", "Debian:11", "curl", "3.0-1", upstream=[FLAW]))
    assert states() == ["standing"]
    embedded.run(distro("DSA-2", "Debian:12", "curl", "3.0-1", upstream=[FLAW]))
    assert FLAW in verdicts(embedded, f"{CURL}@1.0-1?distro=debian-12")
    assert list(Advisories().history(FLAW)["change"])[-1] == "correction-reopened"


def test_a_bundle_keeps_its_finding_until_all_its_flaws_are_corrected(embedded):
    embedded.run(
        osv("GHSA-a", FLAW, cve(2), package="widget"), osv("GO-2", cve(2), package="widget", span=("0", "0.5.0"))
    )
    correct(not_affected=True)
    assert verdicts(embedded, f"{WIDGET}@1.0.0") == {"GHSA-a": "affected"}
    correct(flaw=cve(2), range="<0.5.0")
    assert not verdicts(embedded, f"{WIDGET}@1.0.0")


def test_corrections_that_drop_a_bundles_finding_are_bound_to_its_claim(embedded):
    narrow = (osv(f"GO-{number}", cve(number), package="widget", span=("0", "0.5.0")) for number in (1, 2))
    embedded.run(osv("GHSA-a", FLAW, cve(2), package="widget"), *narrow)
    for flaw in (FLAW, cve(2)):
        assert "GHSA-a" in [claim["advisoryId"] for claim in correct(flaw=flaw, range="<0.5.0")["claims"]]
    assert not verdicts(embedded, f"{WIDGET}@1.0.0")
    embedded.run(osv("GHSA-a", FLAW, cve(2), package="widget", day=2, span=("0", "3.0.0")))
    assert verdicts(embedded, f"{WIDGET}@2.5.0") == {"GHSA-a": "affected"}
    assert states() == ["reopened"] * 2


def test_a_correction_of_a_source_package_does_not_dispute_what_is_said_of_its_binary(embedded):
    affected = [entry("AlmaLinux:9", name, "2.0-1.el9") for name in ("curl", "libcurl")]
    embedded.run_whole(osv("ALSA-1", upstream=[FLAW], affected=affected))
    binary = "pkg:rpm/almalinux/libcurl@1.0-1.el9?distro=almalinux-9&upstream=curl-1.0-1.el9.src.rpm"
    correct("pkg:rpm/almalinux/curl?distro=almalinux-9", not_affected=True)
    found = finding(embedded, binary)
    assert (found.verdict, found.corrections) == ("affected", ())
    correct("pkg:rpm/almalinux/libcurl?distro=almalinux-9", not_affected=True)
    assert not verdicts(embedded, binary)


def test_a_mirror_that_takes_another_records_side_reopens_a_correction(embedded):
    embedded.run(GHSA, PYSEC)
    correct(not_affected=True)
    embedded.run(osv("PYSEC-1", FLAW, package="widget", day=2), source="osv")
    assert states() == ["reopened"]


def test_the_id_that_made_a_correction_also_exports_it(embedded, tmp_path):
    embedded.run(distro(f"DEBIAN-{FLAW}", "Debian:12", "curl", "2.0-1", upstream=[FLAW]))
    correct(f"{CURL}?distro=debian-12", f"DEBIAN-{FLAW}", range="<1.0-1")
    [change] = Advisories().export_correction(f"DEBIAN-{FLAW}", tmp_path)["changes"]
    assert change["advisoryId"] == f"DEBIAN-{FLAW}"
    with embedded.store() as store:
        assert len(list_corrections(catalog_of(store), f"DEBIAN-{FLAW}")) == 1


def test_a_correction_wins_over_decisions_until_it_is_withdrawn(embedded):
    embedded.run_whole(GHSA, PYSEC, denial("GO-1", FLAW))
    Advisories().decide(FLAW, "range-disagree", prefer="pysec", why="Narrower.")
    Advisories().decide(FLAW, "status-disagree", prefer="go", why="No flaw.")
    spans = embedded.show(FLAW)["disputedSpans"]
    correct(range="<3.0.0")
    assert verdicts(embedded, f"{WIDGET}@1.7.0") == {FLAW: "affected"}
    assert embedded.show(FLAW)["disputedSpans"] == spans
    assert set(Advisories().decisions()["state"]) == {"standing"}
    assert [record.get("withdrawn") for record in served(embedded, f"{WIDGET}@1.7.0").values()] == [None]
    correct(withdraw=True)
    assert not verdicts(embedded, f"{WIDGET}@1.7.0")


def queue(decision):
    return list(Advisories().search(decision=decision)["linkset"])


def test_a_conflict_leaves_the_queue_once_each_span_is_corrected_or_decided(embedded):
    def record(name, fixed, day=1):
        return osv(name, FLAW, day=day, affected=[entry("npm", package, fixed) for package in ("widget", "gadget")])

    embedded.run(record("GHSA-a", "2.0.0"), record("PYSEC-1", "1.5.0"))
    assert not correct(range="<3.0.0")["settles"]
    assert queue("open") == [FLAW]
    [made] = Advisories().decide(None, "range-disagree", where={}, prefer="ghsa", why="Wider.")
    assert [span["package"] for span in made["spans"]] == ["pkg:npm/gadget"]
    assert (queue("open"), queue("decided")) == ([], [FLAW])
    embedded.run(record("PYSEC-1", "2.0.0", day=2))
    assert (queue("open"), queue("reopened")) == ([], [FLAW])


def test_correcting_one_of_two_packages_settles_which_is_affected(embedded):
    embedded.run(GHSA, osv("PYSEC-1", FLAW, package="gadget"))
    assert queue("open") == [FLAW]
    assert correct("pkg:npm/gadget", not_affected=True)["settles"] == ["package-disagree"]
    assert not queue("open")
    embedded.run(osv("GO-1", FLAW, package="third"))
    assert (queue("open"), states()) == ([FLAW], ["standing"])


def test_a_correction_settles_no_claim_of_a_product_that_came_later(embedded):
    embedded.run(GHSA)
    correct(range="<2.0.0")
    embedded.run(nvd_record(1, cpe_match("a:quill:widget", EndExcluding="2.1.0")))
    assert queue("open") == [FLAW]
    correct(range="<2.0.0")
    assert not queue("open")


def test_scanners_are_served_the_corrected_versions(embedded, tmp_path):
    embedded.run_whole(GHSA)
    before = served(embedded, f"{WIDGET}@1.0.0")["GHSA-a"]
    correct(range=">=1.0.0|<3.0.0")
    assert not served(embedded, f"{WIDGET}@0.5.0")
    records = served(embedded, f"{WIDGET}@2.5.0")
    for record in (records["own"], records["GHSA-a"]):
        assert record["affected"][0]["ranges"][0]["events"] == [{"introduced": "1.0.0"}, {"fixed": "3.0.0"}]
    [note] = records["GHSA-a"]["database_specific"]["concelier_corrections"]
    assert (note["author"], note["stated"]) == ("tester", before["affected"])
    assert records["GHSA-a"]["modified"] > before["modified"]

    Advisories().export_osv(tmp_path / "mirror")
    reader = embedded.another()
    reader.run(tmp_path / "mirror" / "npm" / "all.zip")
    assert not verdicts(reader, f"{WIDGET}@0.5.0")
    assert verdicts(reader, f"{WIDGET}@2.5.0") == {FLAW: "affected"}

    correct(withdraw=True)
    after = served(embedded, f"{WIDGET}@0.5.0")["GHSA-a"]
    assert after["affected"] == before["affected"]
    assert after["modified"] > records["GHSA-a"]["modified"]


def test_a_data_set_tells_nothing_of_a_correction(embedded, tmp_path):
    embedded.run_whole(GHSA, PYSEC)
    Advisories().export_dataset(tmp_path / "before")
    correct(range="<3.0.0")
    with pytest.warns(UserWarning, match="left out"):
        Advisories().export_dataset(tmp_path / "after")
    before, after = (
        {file.name: file.read_bytes() for file in (tmp_path / name).iterdir()} for name in ("before", "after")
    )
    assert [name for name in before.keys() | after.keys() if before.get(name) != after.get(name)] == []


def test_a_watch_follows_a_correction_at_once(embedded, tmp_path):
    (bom := tmp_path / "bom.json").write_text(
        f'{{"bomFormat": "CycloneDX", "components": [{{"type": "library", "name": "w", "purl": "{WIDGET}@1.0.0"}}]}}'
    )
    embedded.run_whole(GHSA)
    seen = correct(not_affected=True, dry_run=True)["seen"]
    Advisories().watch("shop", bom)
    embedded.run()
    with pytest.raises(OutdatedError):
        correct(not_affected=True, seen=seen)
    assert [change["watch"] for change in correct(not_affected=True)["effects"]["watched"]] == ["shop"]
    embedded.run(osv("GO-1", FLAW, package="widget", span=("0", "3.0.0")))
    _, closed, reopened = embedded.export("events", "sbom.finding.updated")
    assert (closed["change"], closed["finding"]["suppressed_by"]) == ("closed", "correction")
    assert (closed["finding"]["author"], closed["finding"]["reason"]) == ("tester", "Read the fix.")
    assert reopened["change"] == "opened"
    assert "GO-1 made a new claim" in reopened["finding"]["reopened_because"]
    assert not embedded.faults()


def test_a_write_on_an_outdated_preview_is_refused_and_a_repeated_one_adds_nothing(embedded):
    embedded.run(GHSA)
    seen = correct(range="<1.0.0", dry_run=True)["seen"]
    assert not states()
    with pytest.raises(OutdatedError):
        correct(range="<1.1.0", seen=seen)
    assert [correct(range="<1.0.0", seen=seen)["saved"] for _ in range(2)] == [True, False]
    with pytest.raises(OutdatedError):
        correct(range="<1.0.0", why="Another curator's reason.", seen=seen)
    seen = correct(not_affected=True, dry_run=True)["seen"]
    embedded.run(PYSEC)
    with pytest.raises(OutdatedError):
        correct(not_affected=True, seen=seen)
    assert embedded.state().revisions == 3


def test_a_mistaken_request_names_its_cause(embedded):
    embedded.run(GHSA)
    for purl, options, cause in [
        (f"{WIDGET}@1.0.0", {"not_affected": True}, "without a version"),
        (CURL, {"range": "<1"}, "distro=RELEASE"),
        ("pkg:npm/wigdet", {"not_affected": True}, f"The sources name: {WIDGET}"),
        (WIDGET, {"not_affected": True, "range": "<1.0.0"}, "exactly one"),
        (WIDGET, {}, "exactly one"),
        (WIDGET, {"withdraw": True}, "no correction"),
        (WIDGET, {"flaw": cve(9), "range": "<1.0.0"}, "no linkset"),
        (WIDGET, {"not_affected": True, "why": " "}, "reason in words"),
    ]:
        with pytest.raises((UsageError, NotFoundError), match=cause):
            correct(purl, **options)
    assert embedded.state().revisions == 1


@pytest.mark.parametrize(
    ("key", "text", "canonical"),
    [
        ("pypi:a", "<2.0, >=1.0", "vers:pypi/>=1.0|<2.0"),
        ("pypi:a", "vers:pypi/0.9|>=1.0|<2.0|>=3", "vers:pypi/0.9|>=1.0|<2.0|>=3"),
        ("apk:alpine/a", "vers:alpine/<1.2-r1", "vers:apk/<1.2-r1"),
        ("deb:debian/a", "<1:2.0+dfsg-1~deb12u1", "vers:deb/<1:2.0+dfsg-1~deb12u1"),
        ("npm:a", "*", "vers:npm/*"),
        *(("pypi:a", text, None) for text in ("", ">=2.0,<1.0", ">=1|<1", "<1|<2", "vers:npm/<1", "<banana", "1 - 2")),
        *(("maven:g/a", text, None) for text in ("^1.2", "1.x", "<2.*", "[1.0,2.0)")),
    ],
)
def test_a_range_has_one_meaning_or_is_refused(key, text, canonical):
    if canonical:
        assert checked_range(key, text) == canonical
    else:
        with pytest.raises(UsageError):
            checked_range(key, text)
