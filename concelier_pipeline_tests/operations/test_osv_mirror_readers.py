"""What the readers of a mirror rely on: purls, dates that only move forward, and notice of each removal."""

import json
import random

import pytest

from concelier_pipeline import Advisories
from concelier_pipeline.operations.osv_mirror import write_mirror
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline_tests.operations.test_dump import dumped, restore
from concelier_pipeline_tests.operations.test_osv_mirror import ONLY_FIRST, files, records
from concelier_pipeline_tests.support.command import concelier
from concelier_pipeline_tests.support.matching import cve_record, distro, entry, product_statuses
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import cve, osv

A = cve(1)
BELOW_2 = {"version": "0", "lessThan": "2.0.0", "versionType": "semver", "status": "affected"}


def export(pipeline, folder):
    with pipeline.store() as store, store.snapshot():
        write_mirror(catalog_of(store), folder)
    return folder


class Follower:
    """Reads one ecosystem's listing only down to the newest date that it has seen, as Dependency-Track does."""

    def __init__(self, ecosystem):
        self.ecosystem, self.newest, self.held = ecosystem, "", {}

    def visit(self, mirror):
        """Returns the ids that it fetched."""
        listing = mirror / self.ecosystem / "modified_id.csv"
        rows = [line.split(",") for line in listing.read_text().splitlines()] if listing.exists() else []
        fetched = [osv_id for date, osv_id in rows if date > self.newest]
        self.held |= {name: json.loads(listing.with_name(f"{name}.json").read_text()) for name in fetched}
        self.newest = max([self.newest, *(date for date, _ in rows)])
        return fetched


def test_a_late_record_is_fetched_and_an_unchanged_one_is_not(pipeline, tmp_path):
    follower = Follower("npm")
    pipeline.run(osv("GHSA-new", A, package="widget", modified="2205-01-01T00:00:00Z"))
    assert follower.visit(export(pipeline, tmp_path / "mirror")) == ["GHSA-new"]
    pipeline.run(osv("GHSA-late", A, package="widget", modified="2020-01-01T00:00:00Z"))
    assert follower.visit(export(pipeline, tmp_path / "mirror")) == ["GHSA-late"]
    pipeline.run(replay=True)
    assert follower.visit(export(pipeline, tmp_path / "mirror")) == []


def test_a_follower_always_holds_what_a_new_reader_gets(embedded, tmp_path):
    """Records come, change, move between ecosystems, lose their packages, compete for an id and go."""
    choose, followers = random.Random(7).choice, [Follower("npm"), Follower("PyPI")]
    for day in range(1, 26):
        modified = f"2025-01-{day:02}T00:00:00Z"
        offered = [osv("GHSA-stays", package="widget")]
        for name in ("GHSA-a", "OWN-1", A):
            if ecosystem := choose(["npm", "PyPI", None]):
                offered.append(distro(name, ecosystem, "widget", choose(["1.0.0", "2.0.0"]), modified=modified))
        if state := choose(["PUBLISHED", "PUBLISHED", "REJECTED", None]):
            offered.append(cve_record(A, BELOW_2, state=state))
            offered[-1]["cveMetadata"]["dateUpdated"] = modified
        embedded.run_whole(*offered, allow_removals=True)
        if choose([True, True, False]):
            mirror = export(embedded, tmp_path / "mirror")
            for follower in followers:
                follower.visit(mirror)
                assert follower.held == records(mirror, follower.ecosystem)
    assert {f"x_cve-{A}", "x_OWN-1"} <= followers[0].held.keys()


def test_a_record_that_is_taken_back_is_withdrawn_everywhere_and_tells_nothing(pipeline, tmp_path):
    def read_back():
        concelier("run", "--feed", f"osv={export(pipeline, tmp_path / 'mirror')}", "--tenant", "copy")
        findings = Advisories("copy").match_report("pkg:npm/widget@1.0.0")["findings"]
        return [finding["advisoryId"] for finding in findings]

    pipeline.run(osv("GHSA-a", package="widget"))
    mistake = pipeline.run(osv("GHSA-b", A, package="widget", summary="A secret"))
    assert read_back() == [A, "GHSA-a"]
    concelier("take-back", mistake.id)
    assert read_back() == ["GHSA-a"]
    written = files(tmp_path / "mirror")
    removed = json.loads(written["npm/GHSA-b.json"])
    assert (removed["withdrawn"], b"secret" in written["npm/GHSA-b.json"]) == (removed["modified"], False)


def test_a_restored_dump_gives_the_same_bytes_in_either_store(pipeline, tmp_path):
    for offered in (["GHSA-a", "GHSA-b"], ["GHSA-a", "GHSA-c"]):
        advisories = (osv(name, package="widget") for name in offered)
        pipeline.run_whole(*advisories, cve_record(A, BELOW_2), allow_removals=True)
    before = files(export(pipeline, tmp_path / "before"))
    assert json.loads(before["concelier-export.json"])["removed"] == 1
    restored = Pipeline(Settings(tmp_path / "elsewhere"))
    restore(restored, dumped(pipeline, tmp_path / "dump.zip"))
    assert files(export(restored, tmp_path / "after")) == before


@pytest.mark.parametrize(
    ("ecosystem", "name", "purl"),
    [
        ("Maven", "org.a:heron", "pkg:maven/org.a/heron"),
        ("npm", "@a/heron", "pkg:npm/%40a/heron"),
        ("PyPI", "Heron_Pad", "pkg:pypi/heron-pad"),
        ("AlmaLinux:9", "libstdc++", "pkg:rpm/almalinux/libstdc%2B%2B"),
        ("Alpine:v3.18", "heron", "pkg:apk/alpine/heron?arch=source"),
        ("Debian:12", "heron", "pkg:deb/debian/heron?arch=source&distro=bookworm"),
        ("Echo:PyPI", "heron", None),
        ("Android", "platform/heron", None),
    ],
)
def test_a_package_gets_the_purl_that_osv_dev_gives_it(embedded, tmp_path, ecosystem, name, purl):
    own = entry(ecosystem, name, "2.0", package={"ecosystem": ecosystem, "name": name, "purl": "pkg:generic/own"})
    embedded.run(osv("OSV-1", affected=[entry(ecosystem, name, "2.0"), own]))
    affected = records(export(embedded, tmp_path / "mirror"))["OSV-1"]["affected"]
    assert [stated["package"].get("purl") for stated in affected] == [purl, "pkg:generic/own"]


def test_ranges_and_releases_are_written_as_osv_scanner_reads_them(embedded, tmp_path):
    by_commit = {"type": "GIT", "repo": "https://example.org/widget", "events": [{"introduced": "0"}]}
    fixed = [("cpe:/a:redhat:enterprise_linux:9::appstream", "pkg:rpm/redhat/heron@2-1.el9")]
    embedded.run(
        osv("GHSA-a", affected=[entry("npm", "widget", ranges=[by_commit, ONLY_FIRST])]),
        product_statuses({A: {"fixed": fixed}}),
    )
    written = records(export(embedded, tmp_path / "mirror"))
    assert written["GHSA-a"]["affected"][0]["ranges"] == [ONLY_FIRST, by_commit]
    assert written["x_QSA-1"]["affected"][0]["package"]["ecosystem"] == "Red Hat:enterprise_linux:9::baseos"
