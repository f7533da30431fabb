"""A package is checked only against a real database, and the report says which."""

import json
import zipfile

import pytest
from msgspec.structs import replace

from concelier_pipeline import Advisories
from concelier_pipeline.queries.feeds import FETCH_PREFIX, FetchState
from concelier_pipeline.settings import TenantSettings
from concelier_pipeline.store.state import editing_document
from concelier_pipeline_tests.formats.samples import lnm
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.matching import database, distro, report
from concelier_pipeline_tests.support.records import osv

LOG4J = "pkg:maven/org.example/log@2.14.1"
CLEAN = "pkg:pypi/clean@1.0"


def reasons(pipeline, *purls, **options):
    return {one.component: one.reason for one in report(pipeline, *purls, **options).unchecked}


def test_records_of_another_database_cover_nothing_but_their_findings_show(pipeline):
    stray = distro("GHSA-both", "PyPI", "spark", "2.0")
    stray["affected"] += distro("", "Maven", "org.example:spark", "2.0")["affected"]
    pipeline.run_whole(database("PYSEC", "PyPI"), stray)
    found = report(pipeline, LOG4J, "pkg:maven/org.example/spark@1.0", "pkg:maven/org.example/spark@3.0", CLEAN)
    assert [one.advisory_id for one in found.findings] == ["GHSA-both"]
    assert [("--feed osv:Maven" in one.reason, one.fails_gate) for one in found.unchecked] == [(True, True)] * 3
    [basis] = found.coverage
    assert (found.checked, basis.ecosystem, basis.sources, basis.records) == (1, "pypi", ("ghsa", "pysec"), 101)


@pytest.mark.parametrize(
    "records",
    [
        database("MAL", "PyPI"),
        database("ACME", "PyPI"),
        database("GHSA", "PyPI", summary="Malware in p"),
        database("PYSEC", "PyPI", withdrawn="2025-01-01T00:00:00Z"),
        [lnm(advisoryId=f"Q-{n}", affected=[{"purl": f"pkg:pypi/p{n}@1"}]) for n in range(100)],
    ],
    ids=["malware", "in-house", "GitHub's malware", "withdrawn", "native"],
)
def test_these_are_no_database_even_for_the_packages_that_they_name(embedded, records):
    embedded.run_whole(records)
    assert report(embedded, CLEAN, "pkg:pypi/p1@9").checked == 0


def test_an_ubuntu_kernel_needs_its_source(embedded):
    embedded.run_whole(database("USN", "Ubuntu:24.04:LTS"))
    kernel = "pkg:deb/ubuntu/linux-modules-6.8.0-1016-aws@6.8.0-1016.18?distro=noble"
    assert list(reasons(embedded, kernel, f"{kernel}&upstream=linux-aws")) == [kernel]


def test_a_typed_repository_may_be_an_action_and_a_library_needs_a_purl(embedded):
    embedded.run_whole(database("PYSEC", "PyPI"))
    components = [{"purl": "pkg:github/acme/app@main"}, {"type": "library", "name": "log", "version": "1.0"}]
    found = report(embedded, "pkg:github/birds/fetch@v4", sbom={"bomFormat": "CycloneDX", "components": components})
    assert [one.fails_gate for one in found.unchecked] == [True, False, True]
    assert "osv:GitHub Actions" in found.unchecked[0].reason


def test_each_release_is_covered_apart(embedded):
    embedded.run_whole(database("DSA", "Debian:12"), distro("DSA-old", "Debian:9", "old", "1"))
    hello = "pkg:deb/debian/hello@1-1"
    found = reasons(embedded, *(f"{hello}?distro={name}" for name in ("bookworm", "debian-9", "debian-sid")), hello)
    assert list(found) == [f"{hello}?distro=debian-9", f"{hello}?distro=debian-sid", hello]
    assert ("no advisories for Debian sid" in found[f"{hello}?distro=debian-sid"], "distro=" in found[hello]) == (
        True,
        True,
    )


def test_coverage_follows_revisions_and_removals_and_the_past_keeps_its_own(pipeline):
    records, snapshot = database("PYSEC", "PyPI"), {"feed": "pypa", "snapshot": True}
    fresh = distro("PYSEC-new", "PyPI", "new", "1", day=9)
    first = pipeline.run(records, fresh, distro("MAL-1", "PyPI", "evil", "1", day=20), **snapshot)
    pipeline.run(records[2:], distro("PYSEC-0", "npm", "moved", "1", day=2), **snapshot)
    [then], [now] = (report(pipeline, "pkg:pypi/p5@9", as_of=as_of).coverage for as_of in (first.id, None))
    assert (then.extent, then.records, then.newest) == ("whole", 102, "2025-01-09")
    assert (now.extent, now.records, now.newest, now.sources) == ("whole", 98, "2025-01-01", ("pysec",))
    pipeline.run(full=True)
    assert report(pipeline, "pkg:pypi/p5@9").coverage == (now,)


def test_a_tenant_can_declare_what_it_covers_and_a_dump_keeps_that(embedded, tmp_path, monkeypatch):
    own = TenantSettings(covers=("PyPI", "generic", "Debian:12"))
    embedded.settings = replace(embedded.settings, tenants={"default": own})
    embedded.run(osv("ACME-1", package="widget"))
    purls = [CLEAN, "pkg:generic/tool@1", "pkg:deb/debian/a@1?distro=12", "pkg:deb/debian/a@1?distro=11", LOG4J]
    assert list(reasons(embedded, *purls)) == purls[3:]
    concelier("dump", tmp_path / "dump.zip")
    monkeypatch.setenv("CONCELIER_HOME", str(tmp_path / "elsewhere"))
    concelier("restore", tmp_path / "dump.zip")
    concelier("run")
    assert Advisories().match_report(CLEAN)["coverage"][0]["extent"] == "declared"


def test_the_gate_fails_on_an_uncovered_package_but_not_on_what_is_no_package(embedded, tmp_path):
    embedded.run_whole(database("PYSEC", "PyPI"))
    others = [{"type": "file", "name": f"/bin/{n}"} for n in range(50)] + [{"name": "app"}, {"purl": "pkg:oci/app@1"}]

    def gate(*purls, options=(), status):
        components = [*others, *({"purl": purl} for purl in purls)]
        document = json.dumps({"bomFormat": "CycloneDX", "components": components})
        return concelier("match", "--sbom", "-", "--fail-on", "low", *options, input=document, status=status)

    assert "Checked pypi against 100 records from pysec, the newest of 2025-01-01" in gate(CLEAN, status=0).stdout
    many = [f"pkg:maven/org.example/a{n}@1" for n in range(700)]
    done = gate(CLEAN, *many, status=3)
    assert ("--feed osv:Maven" in done.stderr, len(done.stdout.splitlines()) < 15) == (True, True)
    gate(CLEAN, "pkg:rpm/centos/bash@4-1.el7", status=3)
    gate(CLEAN, *many, options=["--allow-unchecked"], status=0)
    gate("pkg:pypi/p1@1", *many, status=4)


def test_a_feed_covers_its_ecosystem_however_small_and_fails_the_gate_once_stale(embedded, tmp_path):
    (tmp_path / "mirror/PyPI").mkdir(parents=True)
    with zipfile.ZipFile(tmp_path / "mirror/PyPI/all.zip", "w") as archive:
        archive.writestr("PYSEC-0.json", json.dumps(database("PYSEC", "PyPI")[0]))
    concelier("run", "--feed", f"osv:PyPI={tmp_path / 'mirror'}")

    def age(feed):
        with embedded.store() as store, editing_document(store, FETCH_PREFIX + feed, FetchState) as state:
            state.last_attempt = state.last_success = "2020-01-01T00:00:00.000000Z"

    age("osv:npm")
    concelier("match", CLEAN, "--fail-on", "low")
    age("osv:PyPI")
    assert "the feed osv:PyPI is past its age limit" in concelier("match", CLEAN, "--fail-on", "low", status=3).stderr
    assert (
        concelier_json("match", CLEAN, "--fail-on", "low", "--allow-unchecked")["staleFeeds"][0]["name"] == "osv:PyPI"
    )
    with pytest.warns(UserWarning, match="osv:PyPI"):
        assert Advisories().match(CLEAN).attrs["coverage"][0]["sources"] == ["pysec"]


def test_a_binary_whose_source_nobody_names_is_not_passed_as_clean(embedded):
    embedded.run_whole(database("DSA", "Debian:12"))

    def deb(name, more=""):
        return f"pkg:deb/debian/{name}@9-1?distro=debian-12{more}"

    assert list(reasons(embedded, deb("libp1-3"), deb("hello"))) == [deb("libp1-3")]
    binaries = [deb("libp1-3"), deb("p1-man"), deb("libp1", "&os_name=debian")]
    assert list(reasons(embedded, *binaries, deb("libp2", "&upstream=p2"))) == binaries
    assert "upstream=NAME" in report(embedded, deb("hello")).notices[0]
    # In an SBOM that names sources, a package with none is its own source. That says nothing of other purls.
    naming = {"bomFormat": "CycloneDX", "components": [{"purl": deb("libq")}, {"purl": deb("libp2", "&upstream=p2")}]}
    assert list(reasons(embedded, deb("libp1-3"), sbom=naming)) == [deb("libp1-3")]
    assert len(reasons(embedded, deb("p1"), *(deb(f"tool{n}") for n in range(10)))) == 10
